# Like AmpereOne, it has Arm's common events but none for a last-level cache. Its L2 refills count
# some lines twice, so that neither misses nor memory traffic are a sum of events.
title: Fujitsu A64FX
extends: ampere-one
match:
  - {vendor: Fujitsu, family: 0x46, models: [0x001]}

peak_flops_per_cycle: {core: 32}

measurements:
  flops:
    # Executed, not retired. SVE counts per 128 bits of its vectors, which here have 512.
    - pmu: [core]
      document: FP_FIXED_OPS_SPEC and FP_SCALE_OPS_SPEC in perf's a64fx events
      count:
        - {event: event=0x80c1, labels: {precision: mixed}}
        - {event: event=0x80c0, times: 4, labels: {precision: mixed}}
  branch_misses:
    - pmu: [core]
      document: BR_MIS_PRED in perf's a64fx events
      count: [{event: event=0x10}]
  l2_cache: []
