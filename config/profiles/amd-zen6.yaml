# perf's Zen 6 tables repeat Zen 5's core, L3 and memory-controller events. They have none for the
# fabric.
title: "AMD Zen 6: Venice"
extends: amd-zen5
match:
  - {vendor: AuthenticAMD, family: 0x1a, models: [0x50-0x5f, 0x80-0xaf, 0xc0-0xcf, 0xd8-0xef]}

peak_flops_per_cycle: {cpu: 0}

measurements:
  cycles:
    - pmu: [core]
      document: Linux arch/x86/events/msr.c
      count: [{event: aperf, from: msr}]
    - pmu: [core]
      document: ls_not_halted_cyc in perf's amdzen6 events
      count: [{event: event=0x76}]
  instructions:
    - pmu: [core]
      document: Linux arch/x86/events/msr.c
      count: [{event: irperf, from: msr}]
    - pmu: [core]
      document: ex_ret_instr in perf's amdzen6 events
      count: [{event: event=0xc0}]

  flops:
    # There is no split by precision, since the tables give FP16 the mask of packed FP64.
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen6 events
      count: [{event: "event=0x03,umask=0x0f", counters: 2, labels: {precision: mixed}}]
