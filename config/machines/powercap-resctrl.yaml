# A two-socket Xeon that no profile knows, on which only files measure energy and traffic.
# The platform zone takes folder 1, a package shows again through MMIO, and the first
# package's meter has so short a range that it wraps every 30 seconds.
extends: [parts/intel]
cpu: {model: 0x56, brand: A Xeon that no profile knows}
topology: {sockets: 2, cores: 12, threads: 2}
pmus: {power: null}
powercap:
  "intel-rapl:0": {name: package-0, watts: 100, idle: 30, range_uj: 3000000000}
  "intel-rapl:0:0": {name: core, watts: 70, idle: 5, range_uj: 262143328850}
  "intel-rapl:0:1": {name: dram, watts: 20, idle: 6, range_uj: 65712999613}
  "intel-rapl:1": {name: psys, watts: 400, idle: 150, range_uj: 262143328850}
  "intel-rapl:2": {name: package-1, watts: 80, idle: 30, range_uj: 262143328850}
  "intel-rapl:2:0": {name: dram, watts: 15, idle: 6, range_uj: 65712999613}
  "intel-rapl-mmio:0": {name: package-0, watts: 100, idle: 30, range_uj: 262143328850}
resctrl: 40e9
expect:
  flops: unsupported
  memory_io: unsupported
  memory_estimate:
    hwc_memory_estimated_io_bytes_total{direction="mixed",source="resctrl"}: 40e9 per l3
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: null
    hwc_energy_joules_total{domain="package",source="powercap"}: 100, 80 per socket
  dram_energy:
    hwc_energy_joules_total{domain="dram",source="powercap"}: 20, 15 per socket
