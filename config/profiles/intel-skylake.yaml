title: Intel Skylake to Comet Lake
extends: intel-core
match:
  - {vendor: GenuineIntel, family: 6, models: [0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6]}

counters:
  cpu: 4
  uncore_imc: free-running

peak_flops_per_cycle: {cpu: 16}

measurements:
  flops:
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      opt_in: flops_by_precision
      count:
        - {event: "event=0xc7,umask=0x01", times: 1, scalar: true, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x10", times: 4, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x02", times: 1, scalar: true, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x08", times: 4, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: fp32}}
    # Widths with equal weights share a counter. Four counters per thread are still too few.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      multiplex: true
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, scalar: true, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: mixed}}

  memory_io:
    - pmu: [uncore_imc]
      joins_channels: true
      document: Linux arch/x86/events/intel/uncore_snb.c
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: event=0x01, times: 64, labels: {memory: dram, direction: read}}
        - {event: event=0x02, times: 64, labels: {memory: dram, direction: write}}

  l2_cache:
    - pmu: [cpu]
      document: L2_RQSTS in Intel's perfmon events
      count:
        - {event: "event=0x24,umask=0xff", labels: {level: l2}}
        - {event: "event=0x24,umask=0x3f", into: hwc_cache_misses_total, labels: {level: l2}}
  topdown:
    # The kernel's aliases and scales allow for SMT. Backend is what the others leave.
    - pmu: [cpu]
      document: Linux arch/x86/events/intel/core.c
      own_group: true
      count:
        - {event: topdown-slots-retired, labels: {category: retiring}}
        - {event: topdown-fetch-bubbles, labels: {category: frontend_bound}}
        - {event: topdown-slots-issued, labels: &bad {category: bad_speculation}}
        - {event: topdown-slots-retired, times: -1, labels: *bad}
        - {event: topdown-recovery-bubbles, scale: kernel, labels: *bad}
        - {event: topdown-fetch-bubbles, times: -1, labels: &backend {category: backend_bound}}
        - {event: topdown-total-slots, scale: kernel, counters: 0, labels: *backend}
        - {event: topdown-slots-issued, times: -1, labels: *backend}
        - {event: topdown-recovery-bubbles, scale: kernel, times: -1, labels: *backend}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
        - {event: c3-residency, scale: tsc, labels: {state: c3}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
        - {event: c7-residency, scale: tsc, labels: {state: c7}}
  package_cstate:
    - pmu: [cstate_pkg]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      count:
        - {event: c2-residency, scale: tsc, labels: {state: c2}}
        - {event: c3-residency, scale: tsc, labels: {state: c3}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
        - {event: c7-residency, scale: tsc, labels: {state: c7}}
        - {event: c8-residency, scale: tsc, labels: {state: c8}}
        - {event: c9-residency, scale: tsc, labels: {state: c9}}
        - {event: c10-residency, scale: tsc, labels: {state: c10}}
    # Skylake itself has fewer.
    - pmu: [cstate_pkg]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      count:
        - {event: c2-residency, scale: tsc, labels: {state: c2}}
        - {event: c3-residency, scale: tsc, labels: {state: c3}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
        - {event: c7-residency, scale: tsc, labels: {state: c7}}
