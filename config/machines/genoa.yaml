# A two-socket Zen 4 server with four channels in use on each. Controllers are numbered across the
# sockets, and each opens only on its own. They agree with the fabric only while traffic is even.
extends: [parts/zen4]
cpu:
  model: 0x11
  brand: AMD EPYC 9354 32-Core Processor
  leaves:
    "0x80000022": [7, 0x00104106, 0x249, 0]
topology: {sockets: 2, cores: 32, threads: 2, l3s: 8}
pmus:
  amd_umc: {units: 0-7}
  amd_df:
    events:
      channel reads: # event 0x1f + 0x40 n, umask 0xffe, for the channels 0, 3, 6 and 9
        config: [0xf00fe1f, 0xf00fedf, 0x10f00fe9f, 0x20f00fe5f]
        rate: [3e8, 2e8]
      channel writes: # umask 0xfff
        config: [0xf00ff1f, 0xf00ffdf, 0x10f00ff9f, 0x20f00ff5f]
        rate: [1e8, 0.5e8]
      link beats: # event 0xb5f + 0x40 n, umask 0xf3e
        config: [0xb0f003e5f, 0xb0f003e9f, 0xb0f003edf, 0xc0f003e1f, 0xc0f003e5f, 0xc0f003e9f,
                 0xc0f003edf, 0xd0f003e1f]
        rate: 2.5e7
      device reads: {config: [0x80f00fe1f, 0x80f00fe5f, 0x80f00fe9f, 0x80f00fedf], rate: 2e7}
      device writes: {config: [0x80f00ff1f, 0x80f00ff5f, 0x80f00ff9f, 0x80f00ffdf], rate: 1e7}
  power:
    events:
      package: {rate: [250, 210], idle: 60}
truth: {memory_bytes: [102.4e9, 64e9]}
expect:
  memory_io: # four channels, 64 bytes a beat
    hwc_memory_io_bytes_total{direction="read",source="amd_df"}: 76.8e9, 51.2e9 per socket
    hwc_memory_io_bytes_total{direction="write",source="amd_df"}: 25.6e9, 12.8e9 per socket
  memory_estimate: not_needed
  link_io: opt_in
  pcie_io: opt_in
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: 250, 210 per socket
expect_enabled:
  link_io, pcie_io:
    link_io: &links # eight links, 64 bytes a beat
      hwc_link_io_bytes_total{direction="transmit"}: 12.8e9 per socket
    pcie_io: &devices # four root complexes, 64 bytes a beat
      hwc_pcie_io_bytes_total{direction="read"}: 5.12e9 per socket
      hwc_pcie_io_bytes_total{direction="write"}: 2.56e9 per socket
  memory_io_from_umc:
    memory_io: # four controllers, 64 bytes a command
      hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: 76.8e9, 51.2e9 per socket
    link_io: *links
    pcie_io: *devices
