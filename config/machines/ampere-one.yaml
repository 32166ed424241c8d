# An AmpereOne server. It has no event for FLOPs, or for the last-level cache.
extends: [graviton2]
cpu: {midr: 0xc00fac30}
pmus:
  armv8_pmuv3_0:
    events: {last-level reads: null, last-level read misses: null}
expect:
  memory_estimate: unsupported
  l3_cache: unsupported
