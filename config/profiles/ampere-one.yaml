# Cycles, instructions, branch misses and the L2's events are Arm's common ones. Its tables have no
# event for FLOPs, whose metric there counts instructions, and none for the last-level cache.
title: AmpereOne
extends: arm-neoverse-n1
match:
  - {vendor: Ampere, family: 0xc0, models: [0xac3, 0xac4]}

peak_flops_per_cycle: {core: 0}

measurements:
  l3_cache: []
  memory_fills: []
  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
