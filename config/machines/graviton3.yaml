# A Neoverse V1 server. Its SVE event counts per 128 bits of vectors that have 256.
extends: [graviton2]
cpu: {midr: 0x411fd401}
pmus:
  armv8_pmuv3_0:
    events:
      scalar and neon operations: {config: 0x80c1, follows: compute, rate: 3e9}
      sve operations: {config: 0x80c0, follows: compute, rate: 5e9}
truth: {flops: 13e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 13e9 per cpu
  l2_cache: opt_in
