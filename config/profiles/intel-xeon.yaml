# What Xeons share since Skylake. From Sapphire Rapids on, a kernel that does not know the model
# names units by their type in the discovery table: 0 is a CHA, 6 a memory controller, 8 a UPI link.
title: Intel Xeon
extends: intel-core

counters:
  cpu: 8

peak_flops_per_cycle: {cpu: 32}

measurements:
  flops:
    # Instructions, of which a fused multiply-add counts as two, times their lanes.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      opt_in: flops_by_precision
      count:
        - {event: "event=0xc7,umask=0x01", times: 1, scalar: true, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x10", times: 4, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x40", times: 8, labels: {precision: fp64}}
        - {event: "event=0xc7,umask=0x02", times: 1, scalar: true, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x08", times: 4, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x20", times: 8, labels: {precision: fp32}}
        - {event: "event=0xc7,umask=0x80", times: 16, labels: {precision: fp32}}
    # Widths with equal weights share a counter.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, scalar: true, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x60", times: 8, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x80", times: 16, labels: {precision: mixed}}

  l2_cache:
    - pmu: [cpu]
      document: L2_RQSTS in Intel's perfmon events
      count:
        - {event: "event=0x24,umask=0xff", labels: {level: l2}}
        - {event: "event=0x24,umask=0x3f", into: hwc_cache_misses_total, labels: {level: l2}}
  topdown:
    # These use no programmable counter, and the kernel wants `slots` to lead them.
    - pmu: [cpu]
      document: Linux tools/perf/Documentation/topdown.txt
      own_group: true
      count:
        - {event: slots, times: 0, counters: 0, labels: {category: retiring}}
        - {event: topdown-retiring, counters: 0, labels: {category: retiring}}
        - {event: topdown-bad-spec, counters: 0, labels: {category: bad_speculation}}
        - {event: topdown-fe-bound, counters: 0, labels: {category: frontend_bound}}
        - {event: topdown-be-bound, counters: 0, labels: {category: backend_bound}}

  numa_io:
    - pmu: [uncore_cha, uncore_type_0]
      document: UNC_CHA_REQUESTS in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x50,umask=0x01", times: 64, labels: {locality: local, direction: read}}
        - {event: "event=0x50,umask=0x02", times: 64, labels: {locality: remote, direction: read}}
        - {event: "event=0x50,umask=0x04", times: 64, labels: {locality: local, direction: write}}
        - {event: "event=0x50,umask=0x08", times: 64, labels: {locality: remote, direction: write}}
  miss_latency:
    # Occupancy comes first, because only counter 0 can take it.
    - pmu: [uncore_cha, uncore_type_0]
      document: UNC_CHA_TOR_OCCUPANCY and _INSERTS.IA_MISS_DRD in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      own_group: true
      count:
        - event: event=0x36,umask=0xc817fe01
          into: hwc_cache_miss_wait_cycles_total
          labels: {level: l3}
        - event: event=0x35,umask=0xc817fe01
          labels: {level: l3}

  link_io:
    # Nine flits carry 64 bytes.
    - pmu: [uncore_upi, uncore_type_8]
      document: UNC_UPI_TxL_FLITS and _RxL_FLITS in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none, nor has a part for one socket
      count:
        - event: event=0x02,umask=0x0f
          times: &flit 7.111111111111111
          labels: {link: "upi{unit}", direction: transmit}
        - event: event=0x03,umask=0x0f
          times: *flit
          labels: {link: "upi{unit}", direction: receive}
  pcie_io:
    - pmu: [uncore_iio, uncore_type_1]
      document: UNC_IIO_DATA_REQ_OF_CPU in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x83,umask=0x04,ch_mask=0xff,fc_mask=7", times: 4, labels: {direction: read}}
        - {event: "event=0x83,umask=0x01,ch_mask=0xff,fc_mask=7", times: 4, labels: {direction: write}}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
        - {event: c1-residency, scale: tsc, labels: {state: c1}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
  package_cstate:
    - pmu: [cstate_pkg]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      count:
        - {event: c2-residency, scale: tsc, labels: {state: c2}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
