# A Zen 2 desktop without amd-uncore. Its three kinds of fill do not fit beside the FLOPs.
extends: [parts/zen2]
cpu: {model: 0x71, brand: AMD Ryzen 7 3700X 8-Core Processor}
topology: {cores: 8, threads: 2, l3s: 2}
pmus: {amd_df: null, amd_l3: null}
expect:
  memory_io: unsupported
  memory_estimate: opt_in
  l3_cache: unsupported
  miss_latency: unsupported
expect_enabled:
  memory_estimate:
    memory_estimate:
      hwc_memory_estimated_io_bytes_total{direction="read"}: 1.152e9 per cpu
