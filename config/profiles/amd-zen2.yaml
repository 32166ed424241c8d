title: AMD Zen 2
extends: amd-zen
match:
  - {vendor: AuthenticAMD, family: 0x17, models: [0x40-0x4f, 0x60-0x7f, 0x90-0x91, 0xa0-0xaf]}

peak_flops_per_cycle: {cpu: 16}

measurements:
  flops:
    # The upper four mask bits, which Zen 1 gave to double precision, select nothing here.
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen2 events
      count: [{event: "event=0x03,umask=0x0f", counters: 2, labels: {precision: mixed}}]

  memory_estimate:
    - pmu: [resctrl]
      document: Linux Documentation/filesystems/resctrl.rst
      advice: run `mount -t resctrl resctrl /sys/fs/resctrl`
      count: [{event: mbm_total_bytes, labels: {memory: dram, direction: mixed}}]
    - pmu: [amd_l3]
      document: l3_misses in perf's amdzen events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count: [{event: "event=0x04,umask=0x01", times: 64, labels: {memory: dram, direction: read}}]
    # Demand fills, software prefetches and hardware prefetches.
    - pmu: [cpu]
      document: &fills ls_refills_from_sys, ls_sw_pf_dc_fill and ls_hw_pf_dc_fill in perf's amdzen2 events
      count:
        - {event: "event=0x43,umask=0x48", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x59,umask=0x48", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x5a,umask=0x48", times: 64, labels: {memory: dram, direction: read}}
  memory_fills:
    - pmu: [cpu]
      document: *fills
      count:
        - {event: "event=0x43,umask=0x48"}
        - {event: "event=0x59,umask=0x48"}
        - {event: "event=0x5a,umask=0x48"}

  miss_latency:
    # In the L3's clock, which perf's metric takes to be the cores'.
    - pmu: [amd_l3]
      document: l3_read_miss_latency in perf's amdzen2 metrics
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x9a,umask=0x3f", labels: {level: l3}}
        - {event: event=0x90, times: 16, into: hwc_cache_miss_wait_cycles_total, labels: {level: l3}}
