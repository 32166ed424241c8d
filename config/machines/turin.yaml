# A two-socket Zen 5 server with twelve memory controllers on each socket.
extends: [parts/zen5]
cpu:
  model: 0x02
  brand: AMD EPYC 9355 32-Core Processor
  leaves:
    "0x80000022": [7, 0x00304106, 0xfff, 0]
topology: {sockets: 2, cores: 32, threads: 2, l3s: 8}
pmus:
  amd_umc: {units: 0-23}
  amd_df:
    events:
      channel reads: # event 0x1f + 0x40 n, umask 0xffe
        config: [0xf00fe1f, 0xf00fe5f, 0xf00fe9f, 0xf00fedf, 0x10f00fe1f, 0x10f00fe5f,
                 0x10f00fe9f, 0x10f00fedf, 0x20f00fe1f, 0x20f00fe5f, 0x20f00fe9f, 0x20f00fedf]
        rate: [3e8, 2e8]
      channel writes: # umask 0xfff
        config: [0xf00ff1f, 0xf00ff5f, 0xf00ff9f, 0xf00ffdf, 0x10f00ff1f, 0x10f00ff5f,
                 0x10f00ff9f, 0x10f00ffdf, 0x20f00ff1f, 0x20f00ff5f, 0x20f00ff9f, 0x20f00ffdf]
        rate: [1e8, 0.5e8]
      link data: # event 0xd5f + 0x40 n, umask 0xf3e
        config: [0xd0f003e5f, 0xd0f003e9f, 0xd0f003edf, 0xe0f003e1f, 0xe0f003e5f, 0xe0f003e9f]
        rate: 5e7
      device reads: # event 0x81f + 0x40 n, umask 0xffe
        config: [0x80f00fe1f, 0x80f00fe5f, 0x80f00fe9f, 0x80f00fedf, 0x90f00fe1f, 0x90f00fe5f,
                 0x90f00fe9f, 0x90f00fedf]
        rate: 2e7
      device writes: # umask 0xfff
        config: [0x80f00ff1f, 0x80f00ff5f, 0x80f00ff9f, 0x80f00ffdf, 0x90f00ff1f, 0x90f00ff5f,
                 0x90f00ff9f, 0x90f00ffdf]
        rate: 1e7
  power:
    events:
      package: {rate: [280, 240], idle: 70}
truth: {memory_bytes: [307.2e9, 192e9]}
expect:
  memory_io: # twelve controllers, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: 230.4e9, 153.6e9 per socket
    hwc_memory_io_bytes_total{direction="write",source="amd_umc"}: 76.8e9, 38.4e9 per socket
  memory_estimate: not_needed
  link_io: # six links, 64 bytes a beat
    hwc_link_io_bytes_total: 19.2e9 per socket
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: 280, 240 per socket
expect_enabled:
  pcie_io:
    pcie_io: # eight root complexes, 64 bytes a beat
      hwc_pcie_io_bytes_total{direction="read"}: 10.24e9 per socket
      hwc_pcie_io_bytes_total{direction="write"}: 5.12e9 per socket
