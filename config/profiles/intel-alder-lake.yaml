# Alder Lake-N has only E-cores, whose PMU it calls `cpu`.
title: Intel Alder Lake and Raptor Lake
extends: intel-core
match:
  - {vendor: GenuineIntel, family: 6, models: [0x97, 0x9a, 0xb7, 0xba, 0xbe, 0xbf]}

counters:
  cpu_core: 8
  cpu_atom: 6
  cpu: 6

peak_flops_per_cycle: {cpu_core: 16, cpu_atom: 8, cpu: 8}

measurements:
  flops:
    # These E-cores have no FLOP event.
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

  memory_io:
    - pmu: [uncore_imc_free_running]
      document: Linux arch/x86/events/intel/uncore_snb.c
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0xff,umask=0x20", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0xff,umask=0x30", times: 64, labels: {memory: dram, direction: write}}
    # The same traffic again, so only where the others are missing.
    - pmu: [uncore_imc]
      document: UNC_M_CAS_COUNT_RD and _WR in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: event=0x22, times: 64, labels: {memory: dram, direction: read}}
        - {event: event=0x23, times: 64, labels: {memory: dram, direction: write}}

  topdown:
    # These use no programmable counter, and the kernel wants `slots` to lead them.
    - pmu: [cpu_core]
      document: Linux tools/perf/Documentation/topdown.txt
      own_group: true
      count:
        - {event: slots, times: 0, counters: 0, labels: {category: retiring}}
        - {event: topdown-retiring, counters: 0, labels: {category: retiring}}
        - {event: topdown-bad-spec, counters: 0, labels: {category: bad_speculation}}
        - {event: topdown-fe-bound, counters: 0, labels: {category: frontend_bound}}
        - {event: topdown-be-bound, counters: 0, labels: {category: backend_bound}}
    - pmu: [cpu_atom, cpu]
      document: Linux arch/x86/events/intel/core.c
      count:
        - {event: topdown-retiring, labels: {category: retiring}}
        - {event: topdown-bad-spec, labels: {category: bad_speculation}}
        - {event: topdown-fe-bound, labels: {category: frontend_bound}}
        - {event: topdown-be-bound, labels: {category: backend_bound}}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
        - {event: c1-residency, scale: tsc, labels: {state: c1}}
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
        - {event: c8-residency, scale: tsc, labels: {state: c8}}
        - {event: c10-residency, scale: tsc, labels: {state: c10}}
    # Lunar Lake and later have fewer.
    - pmu: [cstate_pkg]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      count:
        - {event: c2-residency, scale: tsc, labels: {state: c2}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
        - {event: c10-residency, scale: tsc, labels: {state: c10}}
