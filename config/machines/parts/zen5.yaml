# A Zen 5 core under Linux 6.14 or later, with the fabric and memory-controller PMUs.
extends: [parts/amd]
cpu:
  family: 0x1a
  xcr0: 0xe7
  leaves:
    "0x7": [1, 0xd0030020, 0x5f40, 0] # AVX-512, with all that Ice Lake has
    "0x7.1": [0x30, 0, 0, 0] # AVX-VNNI, BF16
    "0x8000001a": [0xa, 0, 0, 0] # a 512-bit data path
pmus:
  cpu:
    events:
      # Bits 7:5 of the mask choose one type, so no other mask is a sum of these.
      flops: {config: 0x0f03, counters: 2, follows: compute, rate: 20e9}
      bf16 flops: {config: 0x2f03, counters: 2, follows: compute, rate: 1e9}
      scalar fp32 flops: {config: 0x4f03, counters: 2, follows: compute, rate: 0.5e9}
      packed fp32 flops: {config: 0x6f03, counters: 2, follows: compute, rate: 5.5e9}
      scalar fp64 flops: {config: 0x8f03, counters: 2, follows: compute, rate: 1e9}
      packed fp64 flops: {config: 0xaf03, counters: 2, follows: compute, rate: 12e9}
      fills from memory: {config: 0x100004865, follows: fills, rate: 2e7}
      l2 demand requests: {config: 0xf160, rate: 1e8}
      l2 demand misses: {config: 0x0964, rate: 1e7}
      prefetches that hit l2: {config: 0x1f70, rate: 3e7}
      prefetches that hit l3: {config: 0x1f71, rate: 2e7}
      prefetches that miss l3: {config: 0x1f72, rate: 1.5e7}
      # Eight slots a cycle make 32e9.
      frontend-bound slots: {config: 0x1000001a0, rate: 4e9}
      backend-bound slots: {config: 0x100001ea0, rate: 13e9}
      slots of the other thread: {config: 0x1000060a0, rate: 7e9}
      ops dispatched: {config: 0x07aa, rate: 8e9}
      ops retired: {config: 0xc1, rate: 7e9}
  amd_l3:
    events:
      timed misses: {config: 0x0303c00000003fad, rate: 2e6}
      waiting: {config: 0x0303c00000003fac, rate: 20e6} # in units of 10 ns
  amd_df:
    scope: socket
    counters: 16
    format: {event: "config:0-7,32-37", umask: "config:8-15,24-27"}
  amd_umc:
    scope: one_socket
    counters: 4
    format: {event: "config:0-7", rdwrmask: "config:8-9"}
    events:
      reads: {config: 0x10a, rate: [3e8, 2e8]}
      writes: {config: 0x20a, rate: [1e8, 0.5e8]}
      reads and writes: {config: 0x00a, rate: [4e8, 2.5e8]}
  power_core:
    scope: core
    format: {event: "config:0-7"}
    aliases:
      energy-core: event=0x01
      energy-core.scale: "2.3283064365386962890625e-10"
      energy-core.unit: Joules
    events:
      core: {config: 1, unit: joules, rate: 1.5, idle: 0.05}
truth: {flops: 20e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 20e9 per cpu
  branch_misses:
    hwc_cpu_branch_misses_total: 7e6 per cpu
  miss_latency:
    hwc_cache_timed_misses_total: 2e6 per l3
    hwc_cache_miss_wait_seconds_total: 0.2 per l3
  core_energy:
    hwc_core_energy_joules_total{source="power_core"}: 1.5 per core
expect_enabled:
  l2_cache:
    l2_cache:
      hwc_cache_requests_total{level="l2"}: 1.65e8 per cpu
      hwc_cache_misses_total{level="l2"}: 4.5e7 per cpu
