title: "AMD Zen 2: Rome, Threadripper"
extends: amd-zen2
match:
  - {vendor: AuthenticAMD, family: 0x17, models: [0x30-0x3f]}

measurements:
  memory_io:
    # One event per channel, with reads and writes together. Eight events share four counters.
    - pmu: [amd_df]
      document: dram_channel_data_controller in perf's amdzen2 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      multiplex: true
      count:
        - {event: "event=0x007,umask=0x38", times: 64, labels: &mixed {memory: dram, direction: mixed}}
        - {event: "event=0x047,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x087,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x0c7,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x107,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x147,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x187,umask=0x38", times: 64, labels: *mixed}
        - {event: "event=0x1c7,umask=0x38", times: 64, labels: *mixed}

  link_io:
    - pmu: [amd_df]
      document: remote_outbound_data_controller in perf's amdzen2 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x7c7,umask=0x02", times: 32, labels: {link: xgmi0, direction: transmit}}
        - {event: "event=0x807,umask=0x02", times: 32, labels: {link: xgmi1, direction: transmit}}
        - {event: "event=0x847,umask=0x02", times: 32, labels: {link: xgmi2, direction: transmit}}
        - {event: "event=0x887,umask=0x02", times: 32, labels: {link: xgmi3, direction: transmit}}
