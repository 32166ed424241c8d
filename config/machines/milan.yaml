# A two-socket Zen 3 server, whose eight channels share four fabric counters.
extends: [parts/zen3]
cpu: {model: 0x01, brand: AMD EPYC 7543 32-Core Processor}
topology: {sockets: 2, cores: 32, threads: 2, l3s: 8}
truth: {memory_bytes: [102.4e9, 64e9]}
expect:
  memory_io: # 64 bytes a beat
    hwc_memory_io_bytes_total{direction="mixed",source="amd_df"}: 102.4e9, 64e9 per socket
  memory_estimate: not_needed
  branch_misses:
    hwc_cpu_branch_misses_total: 7e6 per cpu
  link_io: opt_in
