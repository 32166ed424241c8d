# perf's Zen 4 fabric events are local (mask 0x7f_) or remote (0xbf_). Setting both bits, as its
# Zen 5 events do, halves the counters needed.
title: "AMD Zen 4: Genoa, Bergamo, Siena, Threadripper"
extends: amd-zen4
match:
  - {vendor: AuthenticAMD, family: 0x19, models: [0x10-0x1f, 0xa0-0xaf]}

counters:
  amd_df: 16

measurements:
  memory_io:
    - pmu: [amd_umc]
      document: umc_cas_cmd in perf's amdzen4 events
      advice: run `modprobe amd-uncore`, on Linux 6.7 or later; a virtual machine has none
      opt_in: memory_io_from_umc
      distrusted: {why: amd_umc can see half of Zen 4's channels and count each twice}
      count:
        - {event: "event=0x0a,rdwrmask=1", times: 64, labels: &read {memory: dram, direction: read}}
        - {event: "event=0x0a,rdwrmask=2", times: 64, labels: &write {memory: dram, direction: write}}
    # A read and a write event for each of twelve channels share sixteen counters.
    - pmu: [amd_df]
      document: local_ and remote_processor_*_data_beats_cs in perf's amdzen4 events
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
      document: local_socket_outbound_data_beats_link in perf's amdzen4 events
      advice: run `modprobe amd-uncore`; a virtual machine has none
      count:
        - {event: "event=0xb5f,umask=0xf3e", times: 64, labels: {link: xgmi0, direction: transmit}}
        - {event: "event=0xb9f,umask=0xf3e", times: 64, labels: {link: xgmi1, direction: transmit}}
        - {event: "event=0xbdf,umask=0xf3e", times: 64, labels: {link: xgmi2, direction: transmit}}
        - {event: "event=0xc1f,umask=0xf3e", times: 64, labels: {link: xgmi3, direction: transmit}}
        - {event: "event=0xc5f,umask=0xf3e", times: 64, labels: {link: xgmi4, direction: transmit}}
        - {event: "event=0xc9f,umask=0xf3e", times: 64, labels: {link: xgmi5, direction: transmit}}
        - {event: "event=0xcdf,umask=0xf3e", times: 64, labels: {link: xgmi6, direction: transmit}}
        - {event: "event=0xd1f,umask=0xf3e", times: 64, labels: {link: xgmi7, direction: transmit}}

  pcie_io:
    - pmu: [amd_df]
      document: local_ and remote_socket_upstream_*_beats_iom in perf's amdzen4 events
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
