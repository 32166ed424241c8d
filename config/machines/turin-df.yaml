# Turin under a kernel older than 6.7, which has no memory-controller PMUs. The fabric's 24 channel
# events must share 16 counters.
extends: [turin]
pmus: {amd_umc: null, power_core: null}
expect:
  memory_io:
    hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: null
    hwc_memory_io_bytes_total{direction="write",source="amd_umc"}: null
    hwc_memory_io_bytes_total{direction="read",source="amd_df"}: 230.4e9, 153.6e9 per socket
    hwc_memory_io_bytes_total{direction="write",source="amd_df"}: 76.8e9, 38.4e9 per socket
  link_io: opt_in
  core_energy: unsupported
expect_enabled: null
