# A two-socket Xeon whose kernel knows its uncore units by name. Their numbers have gaps.
extends: [parts/intel]
cpu:
  model: 0x8f
  stepping: 8
  brand: Intel(R) Xeon(R) Gold 6430
  xcr0: 0x600e7
  leaves:
    "0x7": [1, 0xd0030020, 0x5f40, 0x03c00000] # AVX-512 with FP16, AMX
    "0x7.1": [0x30, 0, 0, 0] # AVX-VNNI, BF16
    "0xa": [0x08300805, 0, 0xf, 0x8604] # 8 general and 4 fixed counters
topology: {sockets: 2, cores: 32, threads: 2}
pmus:
  cpu:
    events:
      amx busy: {config: 0x02b7, rate: 3e8}
      scalar fp16: {config: 0x01cf, follows: compute, rate: 1e7}
      complex scalar fp16: {config: 0x02cf, follows: compute, rate: 2e7}
      128-bit fp16: {config: 0x04cf, follows: compute, rate: 1e7}
      256-bit fp16: {config: 0x08cf, follows: compute, rate: 2e7}
      512-bit fp16: {config: 0x10cf, follows: compute, rate: 3e7}
  uncore_cha:
    scope: socket
    units: 0-27,30-33
    alias: uncore_type_0
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15,32-63", tid_en: "config:16", edge: "config:18", inv: "config:23", thresh: "config:24-31", filter_tid: "config1:0-9"}
    events:
      clock: {config: 0x01, rate: [2.4e9, 2.2e9], idle: 1.6e9}
      local reads: {config: 0x0150, rate: [3e7, 2e7]}
      remote reads: {config: 0x0250, rate: [0.75e7, 0.5e7]}
      local writes: {config: 0x0450, rate: 1e7}
      remote writes: {config: 0x0850, rate: 0.25e7}
      data read misses: {config: 0x00c817fe00000135, rate: 1e7}
      data read misses waiting: {config: 0x00c817fe00000136, among_first: 1, rate: 2.6e9}
  uncore_imc:
    scope: socket
    units: 0-3,6-9
    alias: uncore_type_6
    counters: 4
    format: &wide {event: "config:0-7", umask: "config:8-15,32-55", edge: "config:18", inv: "config:23", thresh: "config:24-31"}
    aliases:
      cas_count_read: event=0x05,umask=0xcf
      cas_count_read.scale: "6.103515625e-5"
      cas_count_read.unit: MiB
      cas_count_write: event=0x05,umask=0xf0
      cas_count_write.scale: "6.103515625e-5"
      cas_count_write.unit: MiB
    events:
      reads: {config: 0xcf05, rate: [1.5e8, 1e8]}
      writes: {config: 0xf005, rate: 0.5e8}
  uncore_imc_free_running: # a name that `uncore_imc*` also matches
    scope: socket
    units: 0-3
    format: {event: "config:0-7", umask: "config:8-15"}
    aliases: {dclk: "event=0xff,umask=0x10"}
    events:
      clock: {config: 0x10ff, rate: 2.4e9, idle: 2.4e9}
  uncore_upi:
    scope: socket
    units: 0-2
    alias: uncore_type_8
    counters: 4
    format: *wide
    events:
      flits sent: {config: 0x0f02, rate: [9e8, 4.5e8]}
      flits received: {config: 0x0f03, rate: [4.5e8, 9e8]}
  uncore_iio:
    scope: socket
    units: 0-1,4-5
    alias: uncore_type_1
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15", edge: "config:18", inv: "config:23", thresh: "config:24-35", ch_mask: "config:36-47", fc_mask: "config:48-50"}
    events:
      device reads: {config: 0x00070ff000000483, among_first: 2, rate: 2e8}
      device writes: {config: 0x00070ff000000183, among_first: 2, rate: 1e8}
  power:
    aliases:
      energy-ram: event=0x03
      energy-ram.scale: "2.3283064365386962890625e-10"
      energy-ram.unit: Joules
    events:
      package: {rate: [260, 230], idle: 90}
      dram: {config: 3, unit: joules, follows: memory, rate: [32, 24], idle: 8}
  cstate_core:
    scope: core
    format: {event: "config:0-63"}
    aliases: {c1-residency: event=0x00, c6-residency: event=0x02}
    events:
      c1: {config: 0, unit: tsc, rate: 0.02, idle: 0.3}
      c6: {config: 2, unit: tsc, rate: 0.01, idle: 0.7}
  cstate_pkg:
    scope: socket
    format: {event: "config:0-63"}
    aliases: {c2-residency: event=0x00, c6-residency: event=0x02}
    events:
      c2: {config: 0, unit: tsc, rate: 0.004, idle: 0.05}
      c6: {config: 2, unit: tsc, rate: 0.002, idle: 0.02}
truth: {memory_bytes: [102.4e9, 76.8e9]}
expect:
  flops: # the watchdog's counter leaves too few to split by precision
    hwc_cpu_flops_total{precision="mixed"}: 15.9e9 per cpu
  memory_io: # eight controllers, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",memory="dram"}: 76.8e9, 51.2e9 per socket
    hwc_memory_io_bytes_total{direction="write",memory="dram"}: 25.6e9 per socket
  memory_estimate: not_needed
  numa_io: # 32 CHAs, 64 bytes a request
    hwc_memory_numa_io_bytes_total{direction="read",locality="local"}: 61.44e9, 40.96e9 per socket
    hwc_memory_numa_io_bytes_total{direction="read",locality="remote"}: 15.36e9, 10.24e9 per socket
    hwc_memory_numa_io_bytes_total{direction="write",locality="local"}: 20.48e9 per socket
    hwc_memory_numa_io_bytes_total{direction="write",locality="remote"}: 5.12e9 per socket
  uncore_clock:
    hwc_uncore_cycles_total: 2.4e9, 2.2e9 per socket
    hwc_uncore_observed_seconds_total: 1 per socket
  l3_cache: # the architectural events of each core
    hwc_cache_requests_total{level="l3"}: 4e7 per cpu
    hwc_cache_misses_total{level="l3"}: 1.5e7 per cpu
  link_io: # three links, 64 bytes in nine flits
    hwc_link_io_bytes_total{direction="transmit"}: 19.2e9, 9.6e9 per socket
    hwc_link_io_bytes_total{direction="receive"}: 9.6e9, 19.2e9 per socket
  pcie_io: # four stacks, 4 bytes a count
    hwc_pcie_io_bytes_total{direction="read"}: 3.2e9 per socket
    hwc_pcie_io_bytes_total{direction="write"}: 1.6e9 per socket
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: 260, 230 per socket
  dram_energy:
    hwc_energy_joules_total{domain="dram",source="power"}: 32, 24 per socket
  core_cstate:
    hwc_core_cstate_seconds_total{state="c6"}: 0.01 per core
  package_cstate:
    hwc_package_cstate_seconds_total{state="c6"}: 0.002 per socket
  topdown:
    hwc_cpu_topdown_slots_total{category="frontend_bound"}: 3e9 per cpu
  core_energy: unsupported
