# The largest machine: two sockets of dense Turin, 768 CPUs, and 1,000 workloads.
extends: [turin]
cpu: {model: 0x11, brand: AMD EPYC 9965 192-Core Processor}
topology: {cores: 192, l3s: 12}
workloads: 1000
pmus:
  power:
    events:
      package: {rate: [490, 450], idle: 110}
expect:
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: 490, 450 per socket
expect_enabled: null
