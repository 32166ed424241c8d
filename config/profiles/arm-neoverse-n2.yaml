title: "Arm Neoverse N2 and N3: Cobalt 100"
extends: arm-neoverse-n1
match:
  - {vendor: ARM, family: 0x41, models: [0xd49, 0xd8e]}
  - {vendor: Microsoft, family: 0x6d, models: [0xd49]}

measurements:
  flops:
    # Executed, not retired. SVE counts per 128 bits of its vectors, which is all that they have.
    - pmu: [core]
      document: FP_FIXED_OPS_SPEC and FP_SCALE_OPS_SPEC in perf's arm64 events
      count:
        - {event: event=0x80c1, labels: {precision: mixed}}
        - {event: event=0x80c0, labels: {precision: mixed}}
