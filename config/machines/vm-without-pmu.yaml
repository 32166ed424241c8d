# A cloud guest to which the hypervisor shows no counters.
extends: [parts/x86]
cpu:
  vendor: AuthenticAMD
  family: 0x1a
  model: 0x02
  brand: AMD EPYC Processor
  leaves: {"0x1": [0, 0, 0xfc181201, 0x06000000]} # with the hypervisor's bit
topology: {cores: 2, threads: 2, adjacent_siblings: true}
pmus: {msr: null, power: null}
expect:
  software_events:
    hwc_events_total{event="context-switches"}: 400 per cpu
    hwc_events_total{event="page-faults"}: 1002 per cpu
  cycles: unsupported
  instructions: unsupported
  flops: unsupported
  memory_io: unsupported
  package_energy: unsupported
