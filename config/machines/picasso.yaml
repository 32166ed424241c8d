# A Zen 1 APU with the NMI watchdog off, so that FLOPs split by precision.
extends: [parts/zen1]
cpu: {model: 0x18, brand: AMD Ryzen 5 3400G with Radeon Vega Graphics}
topology: {cores: 4, threads: 2}
nmi_watchdog: false
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: null
    hwc_cpu_flops_total{precision="fp32"}: 4e9 per cpu
    hwc_cpu_flops_total{precision="fp64"}: 8e9 per cpu
  memory_io: unsupported
  memory_estimate: # 64 bytes an L3 miss
    hwc_memory_estimated_io_bytes_total{direction="read"}: 19.2e9 per l3
