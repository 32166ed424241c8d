# Hygon's derivative of Zen 1. Its fabric counts none of Zen 1's events, and its IRPERF is never
# switched on.
extends: [parts/zen1]
cpu: {vendor: HygonGenuine, family: 0x18, model: 0x00, brand: Hygon C86 3185  8-core Processor}
topology: {cores: 8, threads: 2, l3s: 2}
pmus:
  amd_df: {events: null}
  power_core: null
  msr:
    aliases: {irperf: event=0x06}
    events: {irperf: {config: 6, rate: 0}}
expect:
  memory_io: unsupported
  memory_estimate: # 64 bytes an L3 miss
    hwc_memory_estimated_io_bytes_total{direction="read"}: 19.2e9 per l3
  miss_latency: unsupported
  core_energy: unsupported
