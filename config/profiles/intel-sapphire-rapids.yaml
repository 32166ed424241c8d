title: Intel Sapphire Rapids and Emerald Rapids
extends: intel-xeon
match:
  - {vendor: GenuineIntel, family: 6, models: [0x8f, 0xcf]}

measurements:
  memory_io:
    - pmu: [uncore_imc, uncore_type_6]
      document: UNC_M_CAS_COUNT in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x05,umask=0xcf", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x05,umask=0xf0", times: 64, labels: {memory: dram, direction: write}}
  hbm_io:
    # 32 bytes, as Intel's PCM has it. LIKWID takes 64.
    - pmu: [uncore_hbm, uncore_type_14]
      document: UNC_MCHBM_CAS_COUNT in Intel's perfmon events
      advice: only a Xeon Max has HBM
      count:
        - {event: "event=0x05,umask=0xcf", times: 32, labels: {memory: hbm, direction: read}}
        - {event: "event=0x05,umask=0xf0", times: 32, labels: {memory: hbm, direction: write}}

  flops_fp16:
    - pmu: [cpu]
      document: FP_ARITH_INST_RETIRED2 in Intel's perfmon events
      count:
        - {event: "event=0xcf,umask=0x01", times: 1, labels: {precision: fp16}}
        - {event: "event=0xcf,umask=0x02", times: 2, labels: {precision: fp16}}
        - {event: "event=0xcf,umask=0x04", times: 8, labels: {precision: fp16}}
        - {event: "event=0xcf,umask=0x08", times: 16, labels: {precision: fp16}}
        - {event: "event=0xcf,umask=0x10", times: 32, labels: {precision: fp16}}
  amx:
    - pmu: [cpu]
      document: EXE.AMX_BUSY in Intel's perfmon events
      count: [{event: "event=0xb7,umask=0x02"}]

  uncore_clock:
    # All CHAs share one clock, so only the first has to multiplex for it.
    - pmu: [uncore_cha, uncore_type_0]
      document: UNC_CHA_CLOCKTICKS in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      scope: socket
      multiplex: true
      count:
        - {event: event=0x01}
        - {event: elapsed, counters: 0, into: hwc_uncore_observed_seconds_total}

  dram_energy:
    # Commit "perf/x86/rapl: Use standard Energy Unit for SPR Dram RAPL domain" mended the first.
    - pmu: [power]
      document: Linux arch/x86/events/rapl.c
      opt_in: dram_energy_from_perf
      distrusted: {before_linux: "6.1", why: perf's DRAM joules can be four times too low before Linux 6.1}
      count: [{event: energy-ram, scale: kernel, labels: {domain: dram}}]
    - pmu: [powercap]
      document: Linux Documentation/power/powercap/powercap.rst
      count: [{event: dram, labels: {domain: dram}}]
