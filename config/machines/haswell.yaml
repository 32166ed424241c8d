# A two-socket Haswell Xeon with four channels on each socket. Its cores cannot count FLOPs.
extends: [parts/skylake, parts/cstates]
cpu: {model: 0x3f, stepping: 2, brand: Intel(R) Xeon(R) CPU E5-2680 v3 @ 2.50GHz}
topology: {sockets: 2, cores: 12, threads: 2}
pmus:
  cpu:
    events:
      scalar fp64: null
      scalar fp32: null
      128-bit fp64: null
      128-bit fp32: null
      256-bit fp64: null
      256-bit fp32: null
      512-bit fp64: null
      512-bit fp32: null
      one lane: null
      four lanes: null
      eight lanes: null
  uncore_imc:
    units: 0-1,4-5
    counters: 4
    format: &plain {event: "config:0-7", umask: "config:8-15"}
    events:
      reads: {config: 0x0304, rate: [1.5e8, 1e8]}
      writes: {config: 0x0c04, rate: 0.5e8}
  uncore_ha:
    units: 0-1
    counters: 4
    format: *plain
    events:
      local reads: {config: 0x0101, rate: [2.5e8, 1.5e8]}
      remote reads: {config: 0x0201, rate: 0.5e8}
      local writes: {config: 0x0401, rate: 0.8e8}
      remote writes: {config: 0x0801, rate: 0.2e8}
  uncore_qpi:
    units: 0-1
    counters: 4
    format: {event: "config:0-7,21", umask: "config:8-15"}
    events:
      data flits sent: {config: 0x0200, rate: 5e8}
  power:
    aliases:
      energy-ram: event=0x03
      energy-ram.scale: "2.3283064365386962890625e-10"
      energy-ram.unit: Joules
    events:
      dram: {config: 3, unit: joules, follows: memory, rate: 15, idle: 4}
truth: {flops: 5.5e9, memory_bytes: [51.2e9, 38.4e9]}
expect:
  flops: unsupported
  dram_energy:
    hwc_energy_joules_total{domain="dram"}: 15 per socket
  memory_io: # four channels, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read"}: 38.4e9, 25.6e9 per socket
    hwc_memory_io_bytes_total{direction="write"}: 12.8e9 per socket
  numa_io: # two home agents, 64 bytes a request
    hwc_memory_numa_io_bytes_total{direction="read",locality="local"}: 32e9, 19.2e9 per socket
    hwc_memory_numa_io_bytes_total{direction="read",locality="remote"}: 6.4e9 per socket
    hwc_memory_numa_io_bytes_total{direction="write",locality="local"}: 10.24e9 per socket
    hwc_memory_numa_io_bytes_total{direction="write",locality="remote"}: 2.56e9 per socket
  link_io: # two links, 8 bytes a flit
    hwc_link_io_bytes_total{direction="transmit"}: 8e9 per socket
  l3_cache:
    hwc_cache_misses_total{level="l3"}: 1.5e7 per cpu
