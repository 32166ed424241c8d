# E-cores on the uncore of Granite Rapids.
title: Intel Sierra Forest
extends: intel-granite-rapids
match:
  - {vendor: GenuineIntel, family: 6, models: [0xaf]}

peak_flops_per_cycle: {cpu: 8}

measurements:
  flops:
    - pmu: [cpu]
      document: FP_FLOPS_RETIRED in Intel's perfmon events
      count:
        - {event: "event=0xc8,umask=0x01", labels: {precision: fp64}}
        - {event: "event=0xc8,umask=0x02", labels: {precision: fp32}}
  flops_fp16: []
  amx: []
  l2_cache: []

  topdown:
    - pmu: [cpu]
      document: Linux arch/x86/events/intel/core.c
      count:
        - {event: topdown-retiring, labels: {category: retiring}}
        - {event: topdown-bad-spec, labels: {category: bad_speculation}}
        - {event: topdown-fe-bound, labels: {category: frontend_bound}}
        - {event: topdown-be-bound, labels: {category: backend_bound}}

  miss_latency:
    # Occupancy comes first, because only counter 0 can take it.
    - pmu: [uncore_cha, uncore_type_0]
      document: UNC_CHA_TOR_OCCUPANCY and _INSERTS.IA_MISS_DRD_OPT in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      own_group: true
      count:
        - event: event=0x36,umask=0xc827fe01
          into: hwc_cache_miss_wait_cycles_total
          labels: {level: l3}
        - event: event=0x35,umask=0xc827fe01
          labels: {level: l3}
