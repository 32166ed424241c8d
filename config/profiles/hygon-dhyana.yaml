# Dhyana is derived from Zen 1, and Linux drives its core and L3 PMUs as Zen 1's. Its fabric has
# other events, for which Linux 6.12 has no driver. Later models have no public table of core events.
title: Hygon Dhyana
extends: amd-zen1
match:
  - {vendor: HygonGenuine, family: 0x18, models: [0x00-0x03]}

peak_flops_per_cycle: {cpu: 0}

measurements:
  # Linux does not switch IRPERF on here.
  cycles:
    - pmu: [core]
      document: Linux arch/x86/events/amd/core.c
      count: [{event: event=0x76}]
  instructions:
    - pmu: [core]
      document: Linux arch/x86/events/amd/core.c
      count: [{event: event=0xc0}]

  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: [amd_l3]
      document: l3_misses in perf's amdzen1 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count: [{event: "event=0x04,umask=0x01", times: 64, labels: {memory: dram, direction: read}}]

  # The formula rests on the L3's clock, of which nothing is documented.
  miss_latency: []
