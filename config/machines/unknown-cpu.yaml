# A CPU newer than every profile. Its memory controllers look familiar, but no document says so.
extends: [granite-ridge]
cpu: {family: 0x2f, model: 0x01, brand: A processor that no profile knows}
pmus: {power_core: null}
expect:
  flops: unsupported
  memory_io: unsupported
  memory_estimate: unsupported
  l3_cache: unsupported
  miss_latency: unsupported
  core_energy: unsupported
  branch_misses: null
expect_enabled: null
