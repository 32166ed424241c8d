title: Intel Ice Lake, Tiger Lake and Rocket Lake
extends: intel-core
match:
  - {vendor: GenuineIntel, family: 6, models: [0x7d, 0x7e, 0x8c, 0x8d, 0xa7]}

counters:
  cpu: 8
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
        - {event: "event=0xc7,umask=0x40", times: 8, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x02", times: 1, scalar: true, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x08", times: 4, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x80", times: 16, labels: {precision: fp32}}
    # Widths with equal weights share a counter.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, scalar: true, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x60", times: 8, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x80", times: 16, labels: {precision: mixed}}

  memory_io:
    # Tiger Lake has the second kind, and the others the first.
    - pmu: [uncore_imc]
      document: Linux arch/x86/events/intel/uncore_snb.c
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: event=0x01, times: 64, labels: {memory: dram, direction: read}}
        - {event: event=0x02, times: 64, labels: {memory: dram, direction: write}}
    - pmu: [uncore_imc_free_running]
      document: Linux arch/x86/events/intel/uncore_snb.c
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0xff,umask=0x20", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0xff,umask=0x30", times: 64, labels: {memory: dram, direction: write}}

  l2_cache:
    - pmu: [cpu]
      document: L2_RQSTS in Intel's perfmon events
      count:
        - {event: "event=0x24,umask=0xff", labels: {level: l2}}
        - {event: "event=0x24,umask=0x3f", into: hwc_cache_misses_total, labels: {level: l2}}
  topdown:
    # These use no programmable counter, and the kernel wants `slots` to lead them.
    - pmu: [cpu]
      document: Linux tools/perf/Documentation/topdown.txt
      own_group: true
      count:
        - {event: slots, times: 0, counters: 0, labels: {category: retiring}}
        - {event: topdown-retiring, counters: 0, labels: {category: retiring}}
        - {event: topdown-bad-spec, counters: 0, labels: {category: bad_speculation}}
        - {event: topdown-fe-bound, counters: 0, labels: {category: frontend_bound}}
        - {event: topdown-be-bound, counters: 0, labels: {category: backend_bound}}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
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
