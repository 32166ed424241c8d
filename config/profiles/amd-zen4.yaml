title: AMD Zen 4
extends: amd-zen
match:
  - {vendor: AuthenticAMD, family: 0x19, models: [0x60-0x9f]}

peak_flops_per_cycle: {cpu: 16}

measurements:
  flops:
    # Bit 4 adds bfloat16 multiply-adds.
    - pmu: [cpu]
      document: fp_ret_sse_avx_ops in perf's amdzen4 events
      count: [{event: "event=0x03,umask=0x1f", counters: 2, labels: {precision: mixed}}]

  memory_io:
    - pmu: [amd_umc]
      document: umc_cas_cmd in perf's amdzen4 events
      advice: run `modprobe amd-uncore`, on Linux 6.7 or later; a virtual machine has none
      count:
        - {event: "event=0x0a,rdwrmask=1", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x0a,rdwrmask=2", times: 64, labels: {memory: dram, direction: write}}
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
      document: ls_any_fills_from_sys in perf's amdzen4 events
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
      document: ls_any_fills_from_sys in perf's amdzen4 events
      count: [{event: "event=0x44,umask=0x48"}]

  topdown:
    - pmu: [cpu]
      document: the PipelineL1 group in perf's amdzen4 and amdzen5 metrics
      own_group: true
      count:
        - {event: event=0xc1, labels: {category: retiring}}
        - {event: "event=0xaa,umask=0x07", labels: {category: bad_speculation}}
        - {event: event=0xc1, times: -1, labels: {category: bad_speculation}}
        - {event: "event=0x1a0,umask=0x01", labels: {category: frontend_bound}}
        - {event: "event=0x1a0,umask=0x1e", labels: {category: backend_bound}}
        - {event: "event=0x1a0,umask=0x60", labels: {category: smt_contention}}

  miss_latency:
    # A sample of the misses, timed in units of 10 ns. These events need the slice fields set so.
    - pmu: [amd_l3]
      document: l3_read_miss_latency in perf's amdzen5 metrics
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - event: event=0xad,umask=0x3f,enallcores=1,enallslices=1,sliceid=3,threadmask=3
          labels: {level: l3}
        - event: event=0xac,umask=0x3f,enallcores=1,enallslices=1,sliceid=3,threadmask=3
          times: 1.0e-8
          into: hwc_cache_miss_wait_seconds_total
          labels: {level: l3}
