# E-cores on the uncore of Granite Rapids. Their FLOP events count operations, not instructions.
extends: [granite-rapids]
cpu:
  model: 0xaf
  stepping: 3
  brand: Intel(R) Xeon(R) 6710E
  xcr0: 0x7
  leaves: {"0x7": [1, 0x20, 0, 0], "0x7.1": [0x10, 0, 0, 0], "0xa": [0x08300805, 0, 0x7, 0x8603]}
topology: {cores: 64, threads: 1}
pmus:
  cpu:
    aliases:
      slots: null
      topdown-retiring: event=0x72,umask=0x0
      topdown-bad-spec: event=0x73,umask=0x0
      topdown-fe-bound: event=0x71,umask=0x0
      topdown-be-bound: event=0x74,umask=0x0
    events:
      last-level requests: {among_first: null}
      last-level misses: {among_first: null}
      fp64 operations: {config: 0x01c8, follows: compute, rate: 5e9}
      fp32 operations: {config: 0x02c8, follows: compute, rate: 3e9}
      retiring: {config: 0x72, counters: 1, leader: null}
      bad speculation: {config: 0x73, counters: 1, leader: null}
      frontend bound: {config: 0x71, counters: 1, leader: null}
      backend bound: {config: 0x74, counters: 1, leader: null}
  uncore_cha:
    events:
      data read misses: {config: 0x00c827fe00000135}
      data read misses waiting: {config: 0x00c827fe00000136}
truth: {flops: 8e9}
expect:
  flops:
    hwc_cpu_flops_total: 8e9 per cpu
    hwc_cpu_flops_total{precision="mixed"}: null
    hwc_cpu_flops_total{precision="fp64"}: 5e9 per cpu
  branch_misses:
    hwc_cpu_branch_misses_total: 6e6 per cpu
  topdown: opt_in
  amx: unsupported
expect_enabled:
  topdown:
    topdown:
      hwc_cpu_topdown_slots_total{category="retiring"}: 6e9 per cpu
      hwc_cpu_topdown_slots_total{category="backend_bound"}: 8e9 per cpu
  miss_latency:
    miss_latency: # 32 CHAs
      hwc_cache_timed_misses_total: 3.2e8 per socket
      hwc_cache_miss_wait_cycles_total: 83.2e9 per socket
