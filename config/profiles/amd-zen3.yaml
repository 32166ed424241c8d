title: AMD Zen 3
extends: amd-zen
match:
  - {vendor: AuthenticAMD, family: 0x19, models: [0x20-0x2f, 0x40-0x5f]}

peak_flops_per_cycle: {cpu: 16}

measurements:
  flops:
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen3 events
      count: [{event: "event=0x03,umask=0x0f", counters: 2, labels: {precision: mixed}}]

  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: [cpu]
      document: &with_prefetches ls_any_fills_from_sys and l2_pf_miss_l2_l3 in perf's amdzen4 events
      opt_in: prefetched_fills
      takes_freed_counters: true
      count:
        - {event: "event=0x44,umask=0x48", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x72,umask=0x1f", times: 64, labels: {memory: dram, direction: read}}
    - pmu: [cpu]
      document: ls_any_fills_from_sys in perf's amdzen3 events
      count: [{event: "event=0x44,umask=0x48", times: 64, labels: {memory: dram, direction: read}}]
  memory_fills:
    # A line that the L2's prefetcher fetched reaches the L1 from the L2, and so is no fill from
    # memory. The mask leaves out the L1's prefetchers, whose lines are.
    - pmu: [cpu]
      document: *with_prefetches
      opt_in: prefetched_fills
      takes_freed_counters: true
      count:
        - {event: "event=0x44,umask=0x48"}
        - {event: "event=0x72,umask=0x1f"}
    - pmu: [cpu]
      document: ls_any_fills_from_sys in perf's amdzen3 events
      count: [{event: "event=0x44,umask=0x48"}]

  miss_latency:
    # In the L3's clock, which perf's metric takes to be the cores'.
    - pmu: [amd_l3]
      document: l3_read_miss_latency in perf's amdzen3 metrics
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x9a,umask=0xff", labels: {level: l3}}
        - {event: event=0x90, times: 16, into: hwc_cache_miss_wait_cycles_total, labels: {level: l3}}
