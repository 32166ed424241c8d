title: Intel Meteor Lake and Arrow Lake-U
extends: intel-alder-lake
match:
  - {vendor: GenuineIntel, family: 6, models: [0xaa, 0xac, 0xb5]}

counters:
  cpu_atom: 8

measurements:
  flops:
    - pmu: [cpu_core]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      opt_in: flops_by_precision
      count:
        - {event: "event=0xc7,umask=0x01", times: 1, scalar: true, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x10", times: 4, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x02", times: 1, scalar: true, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x08", times: 4, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: fp32}}
    # Widths with equal weights share a counter.
    - pmu: [cpu_core]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, scalar: true, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: mixed}}
    - pmu: [cpu_atom, cpu_lowpower]
      document: FP_FLOPS_RETIRED in Intel's perfmon events
      count:
        - {event: "event=0xc8,umask=0x01", labels: {precision: fp64}}
        - {event: "event=0xc8,umask=0x02", labels: {precision: fp32}}
