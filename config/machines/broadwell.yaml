# A two-socket Broadwell Xeon, whose uncore is Haswell's. With SMT off a core has eight counters.
extends: [haswell]
cpu:
  model: 0x4f
  stepping: 1
  brand: Intel(R) Xeon(R) CPU E5-2650 v4 @ 2.20GHz
  leaves:
    "0xa": [0x07300803, 0, 0, 0x603] # 8 general and 3 fixed counters
topology: {threads: 1}
pmus:
  cpu:
    counters: 8
    events:
      # Instructions, which count twice if fused. A mask of several bits counts their sum.
      scalar fp64: {config: 0x01c7, follows: compute, rate: 2e8}
      scalar fp32: {config: 0x02c7, follows: compute, rate: 1e8}
      128-bit fp64: {config: 0x04c7, follows: compute, rate: 3e8}
      128-bit fp32: {config: 0x08c7, follows: compute, rate: 1.5e8}
      256-bit fp64: {config: 0x10c7, follows: compute, rate: 5e8}
      256-bit fp32: {config: 0x20c7, follows: compute, rate: 2.5e8}
      one lane: {config: 0x03c7, follows: compute, rate: 3e8}
      four lanes: {config: 0x18c7, follows: compute, rate: 6.5e8}
      last-level requests: {among_first: null}
      last-level misses: {among_first: null}
expect:
  flops: # fp64: 0.2 + 2 × 0.3 + 4 × 0.5. fp32: 0.1 + 4 × 0.15 + 8 × 0.25.
    hwc_cpu_flops_total{precision="fp64"}: 2.8e9 per cpu
    hwc_cpu_flops_total{precision="fp32"}: 2.7e9 per cpu
  l3_cache: opt_in
expect_enabled:
  l2_cache:
    l2_cache:
      hwc_cache_requests_total{level="l2"}: 1.5e8 per cpu
      hwc_cache_misses_total{level="l2"}: 5e7 per cpu
