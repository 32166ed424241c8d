title: AMD Zen 1
extends: amd-zen
match:
  - {vendor: AuthenticAMD, family: 0x17, models: [0x10-0x2f, 0x50-0x5f]}

peak_flops_per_cycle: {cpu: 8}

measurements:
  flops:
    # Each FLOP event takes a pair of counters, which the kernel joins by itself.
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen1 events
      opt_in: flops_by_precision
      count:
        - {event: "event=0x03,umask=0xf0", counters: 2, labels: {precision: fp64}}
        - {event: "event=0x03,umask=0x0f", counters: 2, labels: {precision: fp32}}
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen1 events
      count: [{event: "event=0x03,umask=0xff", counters: 2, labels: {precision: mixed}}]

  memory_estimate:
    - pmu: [amd_l3]
      document: l3_misses in perf's amdzen events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count: [{event: "event=0x04,umask=0x01", times: 64, labels: {memory: dram, direction: read}}]

  miss_latency:
    # In the L3's clock, which perf's metric takes to be the cores'.
    - pmu: [amd_l3]
      document: l3_read_miss_latency in perf's amdzen1 metrics
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x9a,umask=0x3f", labels: {level: l3}}
        - {event: event=0x90, times: 16, into: hwc_cache_miss_wait_cycles_total, labels: {level: l3}}
