# The events that all Neoverse cores have. This one has none for FLOPs.
title: "Arm Neoverse N1: Graviton2, Altra"
match:
  - {vendor: ARM, family: 0x41, models: [0xd0c]}

counters:
  core: 6

peak_flops_per_cycle: {core: 8}

measurements:
  cycles:
    - pmu: [core]
      document: CPU_CYCLES in perf's arm64 events
      count: [{event: event=0x11, counters: 0}]
  instructions:
    - pmu: [core]
      document: INST_RETIRED in perf's arm64 events
      count: [{event: event=0x08}]
  branch_misses:
    - pmu: [core]
      document: BR_MIS_PRED_RETIRED in perf's arm64 events
      count: [{event: event=0x22}]

  l2_cache:
    - pmu: [core]
      document: L2D_CACHE and L2D_CACHE_REFILL in perf's arm64 events
      count:
        - {event: event=0x16, labels: {level: l2}}
        - {event: event=0x17, into: hwc_cache_misses_total, labels: {level: l2}}
  l3_cache:
    # Reads only, of the mesh's system-level cache.
    - pmu: [core]
      document: &last_level LL_CACHE_RD and LL_CACHE_MISS_RD in perf's arm64 events
      count:
        - {event: event=0x36, labels: {level: l3}}
        - {event: event=0x37, into: hwc_cache_misses_total, labels: {level: l3}}
  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: [core]
      document: *last_level
      count: [{event: event=0x37, times: 64, labels: {memory: dram, direction: read}}]
  memory_fills:
    - pmu: [core]
      document: *last_level
      count: [{event: event=0x37}]

  # RAPL is x86's.
  package_energy: []
  dram_energy: []
  core_energy: []
