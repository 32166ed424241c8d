title: Intel Granite Rapids
extends: intel-sapphire-rapids
match:
  - {vendor: GenuineIntel, family: 6, models: [0xad, 0xae]}

measurements:
  memory_io:
    # Both sub-channels. Some kernels' aliases cover only the first, which is half of the traffic.
    - pmu: [uncore_imc, uncore_type_6]
      document: UNC_M_CAS_COUNT_SCH0 and _SCH1 in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x05,umask=0xcf", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x06,umask=0xcf", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x05,umask=0xf0", times: 64, labels: {memory: dram, direction: write}}
        - {event: "event=0x06,umask=0xf0", times: 64, labels: {memory: dram, direction: write}}
  hbm_io: []

  # The fault in Sapphire Rapids' DRAM unit never applied to these.
  dram_energy:
    - pmu: [power]
      document: Linux drivers/powercap/intel_rapl_common.c
      count: [{event: energy-ram, scale: kernel, labels: {domain: dram}}]
    - pmu: [powercap]
      document: Linux Documentation/power/powercap/powercap.rst
      count: [{event: dram, labels: {domain: dram}}]
