# Sapphire Rapids under a kernel whose perf takes a DRAM count for 15.3 µJ. It is 61 µJ.
extends: [sapphire-rapids]
files: {/proc/sys/kernel/osrelease: 5.15.0-91-generic}
pmus:
  power:
    events:
      dram: {rate: [8, 6], idle: 2}
powercap:
  "intel-rapl:0": {name: package-0, watts: 260, idle: 90, range_uj: 262143328850}
  "intel-rapl:0:0": {name: dram, watts: 32, idle: 8, range_uj: 262143328850}
  "intel-rapl:1": {name: package-1, watts: 230, idle: 90, range_uj: 262143328850}
  "intel-rapl:1:0": {name: dram, watts: 24, idle: 8, range_uj: 262143328850}
expect:
  dram_energy:
    hwc_energy_joules_total{domain="dram",source="power"}: null
    hwc_energy_joules_total{domain="dram",source="powercap"}: 32, 24 per socket
expect_enabled:
  dram_energy_from_perf:
    dram_energy:
      hwc_energy_joules_total{domain="dram",source="power"}: 8, 6 per socket
