# A two-socket Cascade Lake Xeon. Its five FLOP events cannot fit on four counters.
extends: [parts/skylake, parts/cstates]
cpu:
  model: 0x55
  stepping: 7
  brand: Intel(R) Xeon(R) Gold 6230 CPU @ 2.10GHz
  xcr0: 0xe7
  leaves: {"0x7": [0, 0xd0030020, 0x800, 0]}
topology: {sockets: 2, cores: 20, threads: 2}
pmus:
  uncore_cha:
    units: 0-19
    counters: 4
    format:
      event: config:0-7
      umask: config:8-15
      filter_rem: config1:32
      filter_loc: config1:33
      filter_nm: config1:36
      filter_not_nm: config1:37
      filter_opc0: config1:41-50
    events:
      clock: {config: 0x00, rate: 2.4e9, idle: 1.2e9}
      local reads: {config: 0x0150, rate: 3e7}
      remote reads: {config: 0x0250, rate: 0.75e7}
      local writes: {config: 0x0450, rate: 1e7}
      remote writes: {config: 0x0850, rate: 0.25e7}
      data read misses: {config: 0x2135, config1: 0x4043300000000, rate: 1e7}
      data read misses waiting: {config: 0x2136, config1: 0x4043300000000, among_first: 1, rate: 2e9}
  uncore_imc:
    units: 0-5
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15"}
    events:
      reads: {config: 0x0304, rate: 1.25e8}
      writes: {config: 0x0c04, rate: 0.5e8}
  uncore_upi:
    units: 0-1
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15,32-43,45-55"}
    events:
      flits sent: {config: 0x0f02, rate: 9e8}
      flits received: {config: 0x0f03, rate: 4.5e8}
  uncore_iio:
    units: 0-3
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15", ch_mask: "config:36-43", fc_mask: "config:44-46"}
    events:
      device reads: {config: 0x70f000000483, among_first: 2, rate: 2e8}
      device writes: {config: 0x70f000000183, among_first: 2, rate: 1e8}
  power:
    aliases:
      energy-ram: event=0x03
      energy-ram.scale: "2.3283064365386962890625e-10"
      energy-ram.unit: Joules
    events:
      dram: {config: 3, unit: joules, follows: memory, rate: 18, idle: 6}
truth: {memory_bytes: 67.2e9}
expect:
  dram_energy:
    hwc_energy_joules_total{domain="dram"}: 18 per socket
  memory_io: # six channels, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read"}: 48e9 per socket
    hwc_memory_io_bytes_total{direction="write"}: 19.2e9 per socket
  numa_io: # twenty CHAs, 64 bytes a request
    hwc_memory_numa_io_bytes_total{direction="read",locality="local"}: 38.4e9 per socket
    hwc_memory_numa_io_bytes_total{direction="write",locality="remote"}: 3.2e9 per socket
  uncore_clock:
    hwc_uncore_cycles_total: 2.4e9 per socket
  link_io: # two links, 64 bytes in nine flits
    hwc_link_io_bytes_total{direction="transmit"}: 12.8e9 per socket
    hwc_link_io_bytes_total{direction="receive"}: 6.4e9 per socket
  pcie_io: # four stacks, 4 bytes a count
    hwc_pcie_io_bytes_total{direction="read"}: 3.2e9 per socket
    hwc_pcie_io_bytes_total{direction="write"}: 1.6e9 per socket
  miss_latency: opt_in
expect_enabled:
  miss_latency:
    miss_latency:
      hwc_cache_timed_misses_total: 2e8 per socket
      hwc_cache_miss_wait_cycles_total: 40e9 per socket
