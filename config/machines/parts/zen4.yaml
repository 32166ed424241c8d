# A Zen 4 core, with the fabric and memory-controller PMUs of Linux 6.7.
extends: [parts/zen3]
cpu:
  xcr0: 0xe7
  leaves:
    "0x7": [1, 0xd0030020, 0x5f40, 0] # AVX-512, with all that Ice Lake has
pmus:
  cpu:
    events:
      flops: {config: 0x1f03, follows: compute, rate: 15e9}
      flops less bf16: {config: 0x0f03, counters: 2, follows: compute, rate: 12e9} # what Zen 3's mask would give
      # Six slots a cycle make 24e9.
      frontend-bound slots: {config: 0x1000001a0, rate: 3e9}
      backend-bound slots: {config: 0x100001ea0, rate: 9e9}
      slots of the other thread: {config: 0x1000060a0, rate: 4e9}
      ops dispatched: {config: 0x07aa, rate: 8e9}
      ops retired: {config: 0xc1, rate: 7e9}
  amd_l3:
    events:
      timed misses: {config: 0x0303c00000003fad, rate: 2e6}
      waiting: {config: 0x0303c00000003fac, rate: 22e6} # in units of 10 ns
  amd_df:
    counters: 16
    format: {event: "config:0-7,32-37", umask: "config:8-15,24-27"}
    events: {first channels: null, last channels: null, link data: null}
  amd_umc:
    scope: one_socket
    counters: 4
    format: {event: "config:0-7", rdwrmask: "config:8-9"}
    events:
      reads: {config: 0x10a, rate: [3e8, 2e8]}
      writes: {config: 0x20a, rate: [1e8, 0.5e8]}
truth: {flops: 15e9}
expect:
  flops:
    hwc_cpu_flops_total{precision="mixed"}: 15e9 per cpu
  miss_latency:
    hwc_cache_timed_misses_total: 2e6 per l3
    hwc_cache_miss_wait_cycles_total: null
    hwc_cache_miss_wait_seconds_total: 0.22 per l3
  topdown: opt_in
