# A one-socket Zen 6 server with sixteen memory controllers.
extends: [parts/zen5]
cpu:
  model: 0x50
  brand: AMD EPYC Processor
  leaves:
    "0x80000022": [7, 0x00404106, 0xffff, 0]
topology: {cores: 32, threads: 2, l3s: 2}
pmus:
  amd_umc: {units: 0-15}
truth: {memory_bytes: 409.6e9}
expect:
  memory_io: # sixteen controllers, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: 307.2e9 per socket
    hwc_memory_io_bytes_total{direction="write",source="amd_umc"}: 102.4e9 per socket
  link_io: unsupported
