title: "Arm Neoverse V2 and V3: Graviton4, Grace"
extends: arm-neoverse-n2
match:
  - {vendor: ARM, family: 0x41, models: [0xd4f, 0xd84]}

peak_flops_per_cycle: {core: 16}

measurements:
  memory_io:
    - pmu: [nvidia_scf_pmu]
      joins_channels: true
      document: cmem_rd_data and cmem_wr_total_bytes in Linux drivers/perf/arm_cspmu/nvidia_cspmu.c
      advice: only NVIDIA's Grace has it; there, run `modprobe -a arm_cspmu_module nvidia_cspmu`
      count:
        - {event: event=0x1a5, times: 32, labels: {memory: dram, direction: read}}
        - {event: event=0x1db, labels: {memory: dram, direction: write}}

  package_energy:
    # The whole socket, with its memory, which has no sensor of its own.
    - pmu: [hwmon]
      document: Linux Documentation/hwmon/acpi_power_meter.rst, and the labels in NVIDIA's firmware
      advice: only NVIDIA's Grace has it; there, run `modprobe acpi_power_meter`
      count: [{event: grace_socket, labels: {domain: package}}]
