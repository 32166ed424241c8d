# A hybrid laptop: 12 threads on P-cores, and 8 E-cores that have no FLOP event. Two kinds of
# controller PMU show the same traffic.
extends: [tiger-lake]
cpu:
  model: 0xba
  brand: 13th Gen Intel(R) Core(TM) i7-1370P
  xcr0: 0x7
  leaves: {"0x7": [1, 0x20, 0, 0x8000], "0x7.1": [0x10, 0, 0, 0], "0xa": [0x07300605, 0, 0x7, 0x8603]}
topology: {cores: 6, threads: 2, small_cores: 8, adjacent_siblings: true}
pmus:
  cpu:
    name: cpu_core
    cpus: 0-11
    events: {512-bit fp64: null, 512-bit fp32: null, eight lanes: null}
  cpu_atom:
    scope: cpu
    cpus: 12-19
    counters: 6
    format: {event: "config:0-7", umask: "config:8-15"}
    aliases:
      topdown-retiring: event=0xc2,umask=0x0
      topdown-bad-spec: event=0x73,umask=0x0
      topdown-fe-bound: event=0x71,umask=0x0
      topdown-be-bound: event=0x74,umask=0x0
    events:
      cycles: {config: 0x3c, generic: 0, fixed: true, rate: 2e9}
      instructions: {config: 0xc0, generic: 1, fixed: true, follows: compute, rate: 2.5e9}
      branch misses: {config: 0xc5, rate: 4e6}
      last-level misses: {config: 0x412e, follows: fills, rate: 1e7}
      retiring: {config: 0xc2, rate: 3e9}
      bad speculation: {config: 0x73, rate: 1e9}
      frontend bound: {config: 0x71, rate: 2e9}
      backend bound: {config: 0x74, rate: 4e9}
  uncore_imc:
    units: 0-1
    counters: 5
    format: {event: "config:0-7", chmask: "config:8-11"}
    events:
      reads: {config: 0x22, rate: 2e8}
      writes: {config: 0x23, rate: 0.5e8}
truth: {flops: 5.5e9, small_core_flops: 3e9}
expect:
  topdown: # 12 × 8 + 8 × 4
    hwc_cpu_topdown_slots_total{category="backend_bound"}: 128e9 per socket
  cycles: # 12 × 3 + 8 × 2
    hwc_cpu_cycles_total: 52e9 per socket
  instructions: # 12 × 4.5 + 8 × 2.5
    hwc_cpu_instructions_total: 74e9 per socket
  branch_misses: # 12 × 6 + 8 × 4
    hwc_cpu_branch_misses_total: 104e6 per socket
  flops:
    # The P-cores' 12 × 5.5e9. Tests divide by coverage, which is 12 of 20 CPUs.
    hwc_cpu_flops_total: 110e9 per socket
