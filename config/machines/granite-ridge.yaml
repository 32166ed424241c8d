# A Zen 5 desktop: 16 cores on two dies, and two memory controllers.
extends: [parts/zen5]
cpu:
  model: 0x44
  brand: AMD Ryzen 9 9950X 16-Core Processor
  leaves:
    "0x80000022": [7, 0x00084106, 3, 0]
topology: {cores: 16, threads: 2, l3s: 2}
pmus:
  amd_umc: {units: 0-1}
truth: {memory_bytes: 51.2e9}
expect:
  memory_io: # two controllers, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",memory="dram",source="amd_umc"}: 38.4e9 per socket
    hwc_memory_io_bytes_total{direction="write",memory="dram",source="amd_umc"}: 12.8e9 per socket
  memory_estimate: not_needed
expect_enabled:
  flops_by_precision:
    flops:
      hwc_cpu_flops_total{precision="fp64"}: 13e9 per cpu
      hwc_cpu_flops_total{precision="fp32"}: 6e9 per cpu
      hwc_cpu_flops_total{precision="bf16"}: 1e9 per cpu
  topdown:
    topdown:
      hwc_cpu_topdown_slots_total: 32e9 per cpu
      hwc_cpu_topdown_slots_total{category="bad_speculation"}: 1e9 per cpu
