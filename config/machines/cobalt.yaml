# Microsoft's Neoverse N2, with vectors of 128 bits.
extends: [graviton3]
cpu: {midr: 0x6d0fd490}
truth: {flops: 8e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 8e9 per cpu
