# A Zen 3 desktop. It shows a fabric PMU, whose events only servers document.
extends: [parts/zen3]
cpu: {model: 0x21, brand: AMD Ryzen 7 5800X 8-Core Processor}
topology: {cores: 8, threads: 2}
expect:
  memory_io: unsupported
  memory_estimate: # 64 bytes for each fill and each prefetched line
    hwc_memory_estimated_io_bytes_total{direction="read"}: 1.28e9 per cpu
  branch_misses: opt_in
expect_enabled:
  branch_misses:
    branch_misses:
      hwc_cpu_branch_misses_total: 7e6 per cpu
  l2_cache:
    l2_cache:
      hwc_cache_requests_total{level="l2"}: 1.65e8 per cpu
      hwc_cache_misses_total{level="l2"}: 4.5e7 per cpu
