# A Zen 2 server, whose eight channels share four fabric counters. Its old kernel would open a
# group of all eight, and never run it.
extends: [parts/zen2]
cpu: {model: 0x31, brand: AMD EPYC 7302 16-Core Processor}
topology: {sockets: 2, cores: 16, threads: 2, l3s: 8}
pmus:
  amd_df: {opens_oversized_groups: true}
truth: {memory_bytes: [102.4e9, 64e9]}
expect:
  memory_io: # 64 bytes a beat
    hwc_memory_io_bytes_total{direction="mixed",source="amd_df"}: 102.4e9, 64e9 per socket
  link_io: opt_in
expect_enabled:
  link_io:
    link_io: # four links, 32 bytes a beat
      hwc_link_io_bytes_total{direction="transmit"}: 12.8e9 per socket
