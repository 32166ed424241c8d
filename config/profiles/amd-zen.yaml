# What all Zen generations share. Each has a profile of its own that extends this one.
title: AMD Zen

counters:
  cpu: 6
  amd_l3: 6
  amd_df: 4

measurements:
  # APERF and IRPERF count the same without a counter. Linux hides IRPERF where it is inaccurate.
  cycles:
    - pmu: [cpu]
      document: Linux arch/x86/events/msr.c
      count: [{event: aperf, from: msr}]
    - pmu: [cpu]
      document: ls_not_halted_cyc in perf's amdzen events
      count: [{event: event=0x76}]
  instructions:
    - pmu: [cpu]
      document: Linux arch/x86/events/msr.c
      count: [{event: irperf, from: msr}]
    - pmu: [cpu]
      document: ex_ret_instr in perf's amdzen events
      count: [{event: event=0xc0}]
  branch_misses:
    - pmu: [cpu]
      document: ex_ret_brn_misp in perf's amdzen events
      count: [{event: event=0xc3}]

  l3_cache:
    # With no slice or thread named, the driver selects them all.
    - pmu: [amd_l3]
      document: l3_lookup_state in perf's amdzen events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x04,umask=0xff", labels: {level: l3}}
        - {event: "event=0x04,umask=0x01", into: hwc_cache_misses_total, labels: {level: l3}}
  l2_cache:
    - pmu: [cpu]
      document: all_l2_cache_accesses and all_l2_cache_misses in perf's amdzen metrics
      count:
        - {event: "event=0x60,umask=0xf9", labels: {level: l2}}
        - {event: "event=0x70,umask=0xff", labels: {level: l2}}
        - {event: "event=0x71,umask=0xff", labels: {level: l2}}
        - {event: "event=0x72,umask=0xff", labels: {level: l2}}
        - {event: "event=0x64,umask=0x09", into: hwc_cache_misses_total, labels: {level: l2}}
        - {event: "event=0x71,umask=0xff", into: hwc_cache_misses_total, labels: {level: l2}}
        - {event: "event=0x72,umask=0xff", into: hwc_cache_misses_total, labels: {level: l2}}
