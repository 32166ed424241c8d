# A hybrid desktop whose P-cores have ten counters and no SMT, and without free-running controllers.
extends: [meteor-lake]
cpu: {model: 0xc6, brand: Intel(R) Core(TM) Ultra 7 265K}
topology: {cores: 8, threads: 1, small_cores: 12}
pmus:
  cpu: {cpus: 0-7, counters: 10}
  cpu_atom:
    cpus: 8-19
    aliases:
      topdown-retiring: event=0xc2,umask=0x02
      topdown-fe-bound: event=0x9c,umask=0x01
      topdown-be-bound: event=0xa4,umask=0x02
    events:
      retiring: {config: 0x02c2}
      frontend bound: {config: 0x019c}
      backend bound: {config: 0x02a4}
      last-level requests: {config: 0x4f2e, rate: 2e7}
  uncore_imc_free_running: null
expect:
  cycles: # 8 × 3 + 12 × 2
    hwc_cpu_cycles_total: 48e9 per socket
  instructions: # 8 × 4.5 + 12 × 2.5
    hwc_cpu_instructions_total: 66e9 per socket
  flops: # 8 × 5.5 + 12 × 3, and 8 × 2.8 + 12 × 2
    hwc_cpu_flops_total: 80e9 per socket
    hwc_cpu_flops_total{precision="fp64"}: 46.4e9 per socket
  branch_misses: # 8 × 6 + 12 × 4
    hwc_cpu_branch_misses_total: 96e6 per socket
  l3_cache: # 8 × 1.5 + 12 × 1
    hwc_cache_misses_total: 24e7 per socket
  topdown: null
expect_enabled:
  topdown:
    topdown: # 8 × 8 + 12 × 4, and 8 × 6 + 12 × 3
      hwc_cpu_topdown_slots_total{category="backend_bound"}: 112e9 per socket
      hwc_cpu_topdown_slots_total{category="retiring"}: 84e9 per socket
