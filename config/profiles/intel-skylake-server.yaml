title: Intel Skylake-SP, Cascade Lake and Cooper Lake
extends: intel-xeon
match:
  - {vendor: GenuineIntel, family: 6, models: [0x55]}

# With SMT off, CPUID raises this to eight.
counters:
  cpu: 4

# These have one AVX-512 unit, by the vpu-count project's list from Intel's product pages. Gold 5122
# and 5222 have two.
peak_flops_by_brand:
  Bronze 3: 16
  Silver 4: 16
  Gold 511: 16
  Gold 5120: 16
  Gold 521: 16
  Gold 5220: 16

measurements:
  flops:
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
    # Widths with equal weights share a counter. Four counters per thread are still too few.
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED in Intel's perfmon events
      multiplex: true
      count:
        - {event: "event=0xc7,umask=0x03", times: 1, scalar: true, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x04", times: 2, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x18", times: 4, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x60", times: 8, labels: {precision: mixed}}
        - {event: "event=0xc7,umask=0x80", times: 16, labels: {precision: mixed}}

  memory_io:
    - pmu: [uncore_imc]
      document: UNC_M_CAS_COUNT in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x04,umask=0x03", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x04,umask=0x0c", times: 64, labels: {memory: dram, direction: write}}

  topdown:
    # The kernel's aliases and scales allow for SMT. Backend is what the others leave.
    - pmu: [cpu]
      document: Linux arch/x86/events/intel/core.c
      own_group: true
      count:
        - {event: topdown-slots-retired, labels: {category: retiring}}
        - {event: topdown-fetch-bubbles, labels: {category: frontend_bound}}
        - {event: topdown-slots-issued, labels: &bad {category: bad_speculation}}
        - {event: topdown-slots-retired, times: -1, labels: *bad}
        - {event: topdown-recovery-bubbles, scale: kernel, labels: *bad}
        - {event: topdown-fetch-bubbles, times: -1, labels: &backend {category: backend_bound}}
        - {event: topdown-total-slots, scale: kernel, counters: 0, labels: *backend}
        - {event: topdown-slots-issued, times: -1, labels: *backend}
        - {event: topdown-recovery-bubbles, scale: kernel, times: -1, labels: *backend}

  uncore_clock:
    # All CHAs share one clock, so only the first has to multiplex for it.
    - pmu: [uncore_cha]
      document: UNC_CHA_CLOCKTICKS in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      scope: socket
      multiplex: true
      count:
        - {event: event=0x00}
        - {event: elapsed, counters: 0, into: hwc_uncore_observed_seconds_total}
  miss_latency:
    # Occupancy comes first, because only counter 0 can take it.
    - pmu: [uncore_cha]
      document: UNC_CHA_TOR_OCCUPANCY and _INSERTS.IA_MISS_DRD in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      own_group: true
      count:
        - event: event=0x36,umask=0x21,filter_opc0=0x202,filter_loc=1,filter_rem=1,filter_nm=1,filter_not_nm=1
          into: hwc_cache_miss_wait_cycles_total
          labels: {level: l3}
        - event: event=0x35,umask=0x21,filter_opc0=0x202,filter_loc=1,filter_rem=1,filter_nm=1,filter_not_nm=1
          labels: {level: l3}
  pcie_io:
    - pmu: [uncore_iio]
      document: UNC_IIO_DATA_REQ_OF_CPU in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x83,umask=0x04,ch_mask=0x0f,fc_mask=7", times: 4, labels: {direction: read}}
        - {event: "event=0x83,umask=0x01,ch_mask=0x0f,fc_mask=7", times: 4, labels: {direction: write}}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
