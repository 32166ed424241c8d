# A Zen 3 core and its fabric, of which Zen 1 and 2 are variations.
extends: [parts/amd]
cpu:
  family: 0x19
  leaves:
    "0x8000001a": [0x6, 0, 0, 0] # a 256-bit data path
pmus:
  cpu:
    events:
      flops: {config: [0x0f03, 0xff03], counters: 2, follows: compute, rate: 12e9}
      fills from memory: {config: 0x4844, follows: fills, rate: 0.8e7} # into the L1
      lines that the l2 prefetcher fetched: {config: 0x1f72, follows: fills, rate: 1.2e7}
      l2 demand requests: {config: 0xf960, rate: 1e8}
      l2 demand misses: {config: 0x0964, rate: 1e7}
      prefetches that hit l2: {config: 0xff70, rate: 3e7}
      prefetches that hit l3: {config: 0xff71, rate: 2e7}
      prefetches that miss l3: {config: 0xff72, rate: 1.5e7}
  amd_l3:
    events:
      timed misses: {config: 0xff9a, rate: 2.8e8}
      waiting: {config: 0x0090, rate: 7e9} # in units of 16 cycles
  amd_df:
    scope: socket
    counters: 4
    format: {event: "config:0-7,32-35,59-60", umask: "config:8-15"}
    events:
      # Event 0x07 + 0x40 n, umask 0x38. The rates differ, so that no half stands for the other.
      first channels: {config: [0x3807, 0x3847, 0x3887, 0x38c7], rate: [3e8, 1.5e8]}
      last channels: {config: [0x100003807, 0x100003847, 0x100003887, 0x1000038c7], rate: 1e8}
      link data: {config: [0x7000002c7, 0x800000207, 0x800000247, 0x800000287], rate: 1e8}
  power_core:
    scope: core
    format: {event: "config:0-7"}
    aliases:
      energy-core: event=0x01
      energy-core.scale: "2.3283064365386962890625e-10"
      energy-core.unit: Joules
    events:
      core: {config: 1, unit: joules, rate: 2, idle: 0.05}
truth: {flops: 12e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 12e9 per cpu
  miss_latency:
    hwc_cache_timed_misses_total: 2.8e8 per l3
    hwc_cache_miss_wait_cycles_total: 112e9 per l3
  l2_cache: opt_in
  core_energy:
    hwc_core_energy_joules_total: 2 per core
