# The fabric events of client parts are undocumented, so only their memory controllers are read.
title: AMD Zen 5
extends: amd-zen4
match:
  - {vendor: AuthenticAMD, family: 0x1a, models: [0x20-0x2f, 0x40-0x4f, 0x60-0x7f, 0xd0-0xd7]}

# Where CPUID gives a 256-bit data path, as on Strix Point, the agent halves this.
peak_flops_per_cycle: {cpu: 32}

measurements:
  flops:
    # The mask's top three bits are a number that names one type, so types cannot be combined.
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen5 events
      opt_in: flops_by_precision
      count:
        - {event: "event=0x03,umask=0x8f", counters: 2, labels: {precision: fp64}}
        - {event: "event=0x03,umask=0xaf", counters: 2, labels: {precision: fp64}}
        - {event: "event=0x03,umask=0x4f", counters: 2, labels: {precision: fp32}}
        - {event: "event=0x03,umask=0x6f", counters: 2, labels: {precision: fp32}}
        - {event: "event=0x03,umask=0x2f", counters: 2, labels: {precision: bf16}}
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen5 events
      count: [{event: "event=0x03,umask=0x0f", counters: 2, labels: {precision: mixed}}]

  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: [cpu]
      document: l2_fill_rsp_src in perf's amdzen5 events
      count: [{event: "event=0x165,umask=0x48", times: 64, labels: {memory: dram, direction: read}}]
  memory_fills:
    - pmu: [cpu]
      document: l2_fill_rsp_src in perf's amdzen5 events
      count: [{event: "event=0x165,umask=0x48"}]

  l2_cache:
    - pmu: [cpu]
      document: all_l2_cache_accesses_pti and all_l2_cache_misses_pti in perf's amdzen5 metrics
      count:
        - {event: "event=0x60,umask=0xf1", labels: {level: l2}}
        - {event: "event=0x70,umask=0x1f", labels: {level: l2}}
        - {event: "event=0x71,umask=0x1f", labels: {level: l2}}
        - {event: "event=0x72,umask=0x1f", labels: {level: l2}}
        - {event: "event=0x64,umask=0x09", into: hwc_cache_misses_total, labels: {level: l2}}
        - {event: "event=0x71,umask=0x1f", into: hwc_cache_misses_total, labels: {level: l2}}
        - {event: "event=0x72,umask=0x1f", into: hwc_cache_misses_total, labels: {level: l2}}
