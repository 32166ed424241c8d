# Sapphire Rapids with HBM beside its DRAM.
extends: [sapphire-rapids]
cpu: {brand: Intel (R) Xeon (R) CPU Max 9462}
pmus:
  uncore_hbm:
    units: 0-31
    alias: uncore_type_14
    counters: 4
    format: {event: "config:0-7", umask: "config:8-15,32-55"}
    events:
      reads: {config: 0xcf05, rate: 4e8}
      writes: {config: 0xf005, rate: 1e8}
truth: {memory_bytes: [614.4e9, 588.8e9]}
expect:
  hbm_io: # 32 channels, 32 bytes a command
    hwc_memory_io_bytes_total{direction="read",memory="hbm"}: 409.6e9 per socket
    hwc_memory_io_bytes_total{direction="write",memory="hbm"}: 102.4e9 per socket
expect_enabled:
  flops_fp16:
    flops_fp16: # 0.01 + 2 × 0.02 + 8 × 0.01 + 16 × 0.02 + 32 × 0.03
      hwc_cpu_flops_total{precision="fp16"}: 1.41e9 per cpu
  amx:
    amx:
      hwc_cpu_amx_busy_cycles_total: 3e8 per cpu
  miss_latency:
    miss_latency: # 32 CHAs
      hwc_cache_timed_misses_total: 3.2e8 per socket
      hwc_cache_miss_wait_cycles_total: 83.2e9 per socket
