# A Neoverse N1 server, which has no FLOP event, no energy meter and no memory-controller PMU.
cpu: {midr: 0x413fd0c1}
topology: {cores: 64}
pmus:
  armv8_pmuv3_0:
    scope: cpu
    cpus: 0-63
    counters: 6
    format: {event: "config:0-15", long: "config1:0"}
    aliases: {cpu_cycles: event=0x0011, inst_retired: event=0x0008}
    events:
      cycles: {config: 0x11, generic: 0, fixed: true, rate: 2.5e9}
      instructions: {config: 0x08, generic: 1, follows: compute, rate: 4e9}
      branch misses: {config: 0x22, rate: 5e6}
      l2 requests: {config: 0x16, rate: 1e8}
      l2 refills: {config: 0x17, rate: 3e7}
      last-level reads: {config: 0x36, rate: 2.5e7}
      last-level read misses: {config: 0x37, follows: fills, rate: 1e7}
expect:
  cycles:
    hwc_cpu_cycles_total: 2.5e9 per cpu
  instructions:
    hwc_cpu_instructions_total: 4e9 per cpu
  active_time:
    hwc_cpu_active_seconds_total: 1 per cpu
  flops: unsupported
  memory_io: unsupported
  package_energy: unsupported
  memory_estimate: # 64 bytes a miss
    hwc_memory_estimated_io_bytes_total{direction="read"}: 0.64e9 per cpu
  l3_cache:
    hwc_cache_requests_total{level="l3"}: 2.5e7 per cpu
    hwc_cache_misses_total{level="l3"}: 1e7 per cpu
  branch_misses:
    hwc_cpu_branch_misses_total: 5e6 per cpu
  l2_cache:
    hwc_cache_requests_total{level="l2"}: 1e8 per cpu
    hwc_cache_misses_total{level="l2"}: 3e7 per cpu
