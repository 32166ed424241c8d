# What the kernel describes by itself. Every profile extends this one, and a CPU that matches no
# other gets it alone.
title: Generic

counters:
  software: free-running
  tracepoint: free-running
  msr: free-running
  power: free-running
  power_core: free-running
  cstate_core: free-running
  cstate_pkg: free-running
  uncore_imc_free_running: free-running
  uncore_iio_free_running: free-running

measurements:
  cycles:
    - pmu: [core]
      document: PERF_COUNT_HW_CPU_CYCLES in Linux's perf_event.h
      count: [{event: legacy-hardware-config=0}]
  instructions:
    - pmu: [core]
      document: PERF_COUNT_HW_INSTRUCTIONS in Linux's perf_event.h
      count: [{event: legacy-hardware-config=1}]

  active_time:
    # MPERF runs exactly while the cycle counter does, so cycles over this time is the true clock.
    - pmu: [msr]
      document: Linux arch/x86/events/msr.c
      count: [{event: mperf, scale: tsc}]
    - pmu: [procfs]
      document: proc_stat(5)
      count: [{event: active}]

  package_energy:
    - pmu: [power]
      document: Linux arch/x86/events/rapl.c
      advice: run `modprobe rapl`, or on Xeon 6 `modprobe intel_rapl_tpmi`
      # Some kernels list one CPU per die on AMD, each of which reads the whole package.
      once_per_socket_on: &amd [AuthenticAMD, HygonGenuine]
      count: [{event: energy-pkg, scale: kernel, labels: {domain: package}}]
    - pmu: [powercap]
      document: Linux Documentation/power/powercap/powercap.rst
      once_per_socket_on: *amd
      count: [{event: package, labels: {domain: package}}]
  dram_energy:
    - pmu: [power]
      document: Linux arch/x86/events/rapl.c
      count: [{event: energy-ram, scale: kernel, labels: {domain: dram}}]
    - pmu: [powercap]
      document: Linux Documentation/power/powercap/powercap.rst
      count: [{event: dram, labels: {domain: dram}}]
  core_energy:
    - pmu: [power_core]
      document: Linux arch/x86/events/rapl.c
      advice: only AMD has it, from Linux 6.14
      scope: core
      count: [{event: energy-core, scale: kernel}]

  software_events:
    - pmu: [software]
      document: enum perf_sw_ids in Linux's perf_event.h
      count:
        - {event: config=3, labels: {event: context-switches}}
        - {event: config=4, labels: {event: cpu-migrations}}
        - {event: config=2, labels: {event: page-faults}}
        - {event: config=5, labels: {event: minor-faults}}
        - {event: config=6, labels: {event: major-faults}}

  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: where the CPU monitors bandwidth, run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
