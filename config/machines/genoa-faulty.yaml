# Genoa with two kernel faults. `power` lists one CPU per die, each of which reads the whole
# package. One controller of each socket opens and never runs, so the fabric must stand in.
extends: [genoa]
topology: {dies: 8}
pmus:
  power: {scope: die}
  amd_umc: {dead_units: "1,6"}
expect:
  memory_io:
    hwc_memory_io_bytes_total{direction="read",source="amd_df"}: 76.8e9, 51.2e9 per socket
  link_io: opt_in
  pcie_io: opt_in
