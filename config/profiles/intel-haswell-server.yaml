# This core has no FLOP event, and errata spoil its totals of L2 requests and misses.
title: Intel Haswell-EP and Haswell-EX
extends: intel-core
match:
  - {vendor: GenuineIntel, family: 6, models: [0x3f]}

# With SMT off, CPUID raises this to eight.
counters:
  cpu: 4

peak_flops_per_cycle: {cpu: 16}

measurements:
  cycles:
    - pmu: [core]
      document: CPU_CLK_UNHALTED in Intel's perfmon events
      count: [{event: event=0x3c, counters: 0}]
  instructions:
    - pmu: [core]
      document: INST_RETIRED in Intel's perfmon events
      count: [{event: event=0xc0, counters: 0}]

  memory_io:
    - pmu: [uncore_imc]
      document: UNC_M_CAS_COUNT in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x04,umask=0x03", times: 64, labels: {memory: dram, direction: read}}
        - {event: "event=0x04,umask=0x0c", times: 64, labels: {memory: dram, direction: write}}
  numa_io:
    - pmu: [uncore_ha]
      document: UNC_H_REQUESTS in Intel's perfmon events
      advice: run `modprobe intel-uncore`; a virtual machine has none
      count:
        - {event: "event=0x01,umask=0x01", times: 64, labels: {locality: local, direction: read}}
        - {event: "event=0x01,umask=0x02", times: 64, labels: {locality: remote, direction: read}}
        - {event: "event=0x01,umask=0x04", times: 64, labels: {locality: local, direction: write}}
        - {event: "event=0x01,umask=0x08", times: 64, labels: {locality: remote, direction: write}}
  link_io:
    # A data flit carries eight bytes.
    - pmu: [uncore_qpi]
      document: qpi_data_transmit_bw in Intel's perfmon metrics
      advice: run `modprobe intel-uncore`; firmware may hide the links, and a virtual machine has none
      count:
        - {event: "event=0x00,umask=0x02", times: 8, labels: {link: "qpi{unit}", direction: transmit}}

  core_cstate:
    - pmu: [cstate_core]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      scope: core
      count:
        - {event: c3-residency, scale: tsc, labels: {state: c3}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
  package_cstate:
    - pmu: [cstate_pkg]
      document: Linux arch/x86/events/intel/cstate.c
      advice: run `modprobe intel-cstate`; a virtual machine has none
      count:
        - {event: c2-residency, scale: tsc, labels: {state: c2}}
        - {event: c3-residency, scale: tsc, labels: {state: c3}}
        - {event: c6-residency, scale: tsc, labels: {state: c6}}
