# Strix Halo with amd-uncore loaded, under a kernel that takes its 64 controller counters for none.
# Sixteen PMUs open and never run, so only an estimate is left.
extends: [parts/zen5]
cpu:
  model: 0x70
  brand: AMD RYZEN AI MAX+ 395 w/ Radeon 8060S
  leaves:
    "0x80000022": [7, 0x00402106, 0xffff, 0]
topology: {cores: 16, threads: 2, l3s: 2}
pmus:
  amd_umc: {units: 0-15, dead_units: 0-15}
expect:
  memory_io: starved
  branch_misses: opt_in
  memory_estimate: # 64 bytes a fill
    hwc_memory_estimated_io_bytes_total{direction="read"}: 1.28e9 per cpu
expect_enabled: null
