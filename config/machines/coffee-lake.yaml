# A Skylake-family desktop without AVX-512, and with the NMI watchdog off.
extends: [parts/skylake, parts/cstates]
cpu: {model: 0x9e, stepping: 10, brand: Intel(R) Core(TM) i7-8700K CPU @ 3.70GHz}
topology: {cores: 6, threads: 2}
nmi_watchdog: false
pmus:
  cpu:
    events: {512-bit fp64: null, 512-bit fp32: null, eight lanes: null}
  uncore_imc:
    format: {event: "config:0-7"}
    aliases: {data_reads: event=0x01, data_writes: event=0x02}
    events:
      reads: {config: 1, rate: 3e8}
      writes: {config: 2, rate: 1e8}
truth: {flops: 5.5e9, memory_bytes: 25.6e9}
expect:
  flops: # 0.3 + 2 × 0.3 + 4 × 0.65 + 8 × 0.25
    hwc_cpu_flops_total: 5.5e9 per cpu
  memory_io: # 64 bytes a count
    hwc_memory_io_bytes_total{direction="read"}: 19.2e9 per socket
    hwc_memory_io_bytes_total{direction="write"}: 6.4e9 per socket
expect_enabled:
  topdown:
    topdown: # two of a core's four slots a cycle for each thread, 6e9 in all
      hwc_cpu_topdown_slots_total{category="retiring"}: 2.5e9 per cpu
      hwc_cpu_topdown_slots_total{category="bad_speculation"}: 0.7e9 per cpu
      hwc_cpu_topdown_slots_total{category="frontend_bound"}: 1e9 per cpu
      hwc_cpu_topdown_slots_total{category="backend_bound"}: 1.8e9 per cpu
  l2_cache:
    l2_cache:
      hwc_cache_requests_total{level="l2"}: 1.5e8 per cpu
      hwc_cache_misses_total{level="l2"}: 5e7 per cpu
