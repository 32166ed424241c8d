# A Zen 4 desktop with two memory controllers.
extends: [parts/zen4]
cpu:
  model: 0x61
  brand: AMD Ryzen 7 7700X 8-Core Processor
  leaves:
    "0x80000022": [7, 0x00084106, 3, 0]
topology: {cores: 8, threads: 2}
pmus:
  amd_umc: {units: 0-1}
truth: {memory_bytes: 51.2e9}
expect:
  memory_io: # 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: 38.4e9 per socket
    hwc_memory_io_bytes_total{direction="write",source="amd_umc"}: 12.8e9 per socket
expect_enabled:
  topdown:
    topdown:
      hwc_cpu_topdown_slots_total{category="retiring"}: 7e9 per cpu
      hwc_cpu_topdown_slots_total{category="bad_speculation"}: 1e9 per cpu
      hwc_cpu_topdown_slots_total{category="frontend_bound"}: 3e9 per cpu
      hwc_cpu_topdown_slots_total{category="backend_bound"}: 9e9 per cpu
      hwc_cpu_topdown_slots_total{category="smt_contention"}: 4e9 per cpu
