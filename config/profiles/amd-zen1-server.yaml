# Each die has a fabric and two channels. Its link events are left out: they may count traffic
# between the dies of one socket.
title: "AMD Zen 1: Naples, Threadripper, Ryzen without graphics"
extends: amd-zen1
match:
  - {vendor: AuthenticAMD, family: 0x17, models: [0x00-0x0f]}

measurements:
  memory_io:
    # One event per channel, with reads and writes together.
    - pmu: [amd_df]
      document: dram_channel_data_controller in perf's amdzen1 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x007,umask=0x38", times: 64, labels: &mixed {memory: dram, direction: mixed}}
        - {event: "event=0x047,umask=0x38", times: 64, labels: *mixed}
