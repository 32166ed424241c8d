title: Intel Ice Lake-SP and Ice Lake-D
extends: intel-xeon
match:
  - {vendor: GenuineIntel, family: 6, models: [0x6a, 0x6c]}

measurements:
  memory_io:
    - pmu: [uncore_imc]
      document: UNC_M_CAS_COUNT in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x04,umask=0x0f", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x04,umask=0x30", times: 64, labels: {memory: dram, direction: write}}
    # The same traffic again, so only where the others are missing.
    - pmu: [uncore_imc_free_running]
      joins_channels: true
      document: Linux arch/x86/events/intel/uncore_snbep.c
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0xff,umask=0x20", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0xff,umask=0x21", times: 64, labels: {memory: dram, direction: write}}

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

  # Intel's events for this core have no total of L2 requests or misses.
  l2_cache: []
