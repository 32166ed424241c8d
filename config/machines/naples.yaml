# A Zen 1 server. Each of a socket's four dies has its own fabric and two channels.
extends: [parts/zen1]
cpu: {model: 0x01, brand: AMD EPYC 7281 16-Core Processor}
topology: {sockets: 2, cores: 16, threads: 2, l3s: 8, dies: 4}
pmus:
  amd_df: {scope: die}
truth: {memory_bytes: [153.6e9, 76.8e9]}
expect:
  memory_io: # two channels, 64 bytes a beat
    hwc_memory_io_bytes_total{direction="mixed",source="amd_df"}: 38.4e9, 19.2e9 per die
  link_io: unsupported
