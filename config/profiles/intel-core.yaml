# Intel's architectural events, which every core type counts alike.
title: Intel

measurements:
  cycles:
    - pmu: &cores [cpu, cpu_core, cpu_atom, cpu_lowpower]
      document: CPU_CLK_UNHALTED in Intel's perfmon events
      count: [{event: event=0x3c, counters: 0}]
  instructions:
    - pmu: *cores
      document: INST_RETIRED in Intel's perfmon events
      count: [{event: event=0xc0, counters: 0}]
  branch_misses:
    - pmu: *cores
      document: BR_MISP_RETIRED in Intel's perfmon events
      count: [{event: event=0xc5}]

  l3_cache:
    - pmu: *cores
      document: &last_level LONGEST_LAT_CACHE in Intel's perfmon events
      count:
        - {event: "event=0x2e,umask=0x4f", labels: {level: l3}}
        - {event: "event=0x2e,umask=0x41", into: hwc_cache_misses_total, labels: {level: l3}}
  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: *cores
      document: *last_level
      count: [{event: "event=0x2e,umask=0x41", times: 64, labels: {memory: dram, direction: read}}]
  memory_fills:
    - pmu: *cores
      document: *last_level
      count: [{event: "event=0x2e,umask=0x41"}]
