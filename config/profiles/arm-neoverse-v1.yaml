title: "Arm Neoverse V1: Graviton3"
extends: arm-neoverse-n1
match:
  - {vendor: ARM, family: 0x41, models: [0xd40]}

peak_flops_per_cycle: {core: 16}

measurements:
  flops:
    # Executed, not retired. SVE counts per 128 bits of its vectors, which here have 256.
    - pmu: [core]
      document: FP_FIXED_OPS_SPEC and FP_SCALE_OPS_SPEC in perf's arm64 events
      count:
        - {event: event=0x80c1, labels: {precision: mixed}}
        - {event: event=0x80c0, times: 2, labels: {precision: mixed}}
