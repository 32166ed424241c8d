title: "AMD Zen 5: Turin, Threadripper"
extends: amd-zen5
match:
  - {vendor: AuthenticAMD, family: 0x1a, models: [0x00-0x1f]}

counters:
  amd_df: 16

measurements:
  memory_io:
    - pmu: [amd_umc]
      document: umc_cas_cmd in perf's amdzen5 events
      advice: run `modprobe amd-uncore`, on Linux 6.7 or later; a virtual machine has none
      count:
        - {event: "event=0x0a,rdwrmask=1", times: 64, labels: &read {memory: dram, direction: read}}
        - {event: "event=0x0a,rdwrmask=2", times: 64, labels: &write {memory: dram, direction: write}}
    # A read and a write event for each of twelve channels share sixteen counters.
    - pmu: [amd_df]
      document: local_or_remote_socket_*_data_beats_dram in perf's amdzen5 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      multiplex: true
      count:
        - {event: "event=0x01f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x01f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x05f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x05f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x09f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x09f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x0df,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x0df,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x11f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x11f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x15f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x15f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x19f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x19f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x1df,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x1df,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x21f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x21f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x25f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x25f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x29f,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x29f,umask=0xfff", times: 64, labels: *write}
        - {event: "event=0x2df,umask=0xffe", times: 64, labels: *read}
        - {event: "event=0x2df,umask=0xfff", times: 64, labels: *write}

  link_io:
    - pmu: [amd_df]
      document: local_socket_outbound_data_beats_link in perf's amdzen5 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0xd5f,umask=0xf3e", times: 64, labels: {link: xgmi0, direction: transmit}}
        - {event: "event=0xd9f,umask=0xf3e", times: 64, labels: {link: xgmi1, direction: transmit}}
        - {event: "event=0xddf,umask=0xf3e", times: 64, labels: {link: xgmi2, direction: transmit}}
        - {event: "event=0xe1f,umask=0xf3e", times: 64, labels: {link: xgmi3, direction: transmit}}
        - {event: "event=0xe5f,umask=0xf3e", times: 64, labels: {link: xgmi4, direction: transmit}}
        - {event: "event=0xe9f,umask=0xf3e", times: 64, labels: {link: xgmi5, direction: transmit}}

  pcie_io:
    - pmu: [amd_df]
      document: local_or_remote_socket_upstream_*_data_beats_io in perf's amdzen5 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0x81f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x81f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x85f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x85f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x89f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x89f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x8df,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x8df,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x91f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x91f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x95f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x95f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x99f,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x99f,umask=0xfff", times: 64, labels: {direction: write}}
        - {event: "event=0x9df,umask=0xffe", times: 64, labels: {direction: read}}
        - {event: "event=0x9df,umask=0xfff", times: 64, labels: {direction: write}}
