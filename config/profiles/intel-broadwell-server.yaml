# Broadwell-D is left out, because perf and powercap disagree on the unit of its DRAM energy.
title: Intel Broadwell-EP and Broadwell-EX
extends: intel-haswell-server
match:
  - {vendor: GenuineIntel, family: 6, models: [0x4f]}

measurements:
  flops:
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      opt_in: flops_by_precision
      count:
        - {event: "event=0xc7,umask=0x01", times: 1, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x10", times: 4, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x02", times: 1, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x08", times: 4, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: fp32}}
    # With SMT and the watchdog these do not fit. They then wait to be enabled, because workloads'
    # cycles and instructions cannot be sampled on a PMU that multiplexes.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      opt_in: flops
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: mixed}}

  l2_cache:
    - pmu: [cpu]
      document: L2_RQSTS in Intel's perfmon events
      count:
        - {event: "event=0x24,umask=0xff", labels: {level: l2}}
        - {event: "event=0x24,umask=0x3f", into: hwc_cache_misses_total, labels: {level: l2}}
