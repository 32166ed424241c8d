# Fujitsu's A64FX. Its SVE event counts per 128 bits of vectors that have 512.
extends: [ampere-one]
cpu: {midr: 0x461f0010}
topology: {cores: 48}
pmus:
  armv8_pmuv3_0:
    cpus: 0-47
    events:
      branch misses: {config: 0x10}
      scalar and neon operations: {config: 0x80c1, follows: compute, rate: 2e9}
      sve operations: {config: 0x80c0, follows: compute, rate: 7e9}
truth: {flops: 30e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 30e9 per cpu
  l2_cache: unsupported
