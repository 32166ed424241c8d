# Genoa with three faults. `power` lists one CPU per die, each of which reads the whole package.
# One controller of each socket opens and never runs. And the controllers count twice what half of
# the channels move, while those happen to be the busier ones.
extends: [genoa]
topology: {dies: 8}
pmus:
  power: {scope: die}
  amd_umc:
    dead_units: "1,6"
    events: {reads: {rate: [4.5e8, 3e8]}}
expect_enabled:
  link_io, pcie_io: null
  memory_io_from_umc: # The fabric must stand in.
    memory_io:
      hwc_memory_io_bytes_total{direction="read",source="amd_umc"}: null
      hwc_memory_io_bytes_total{direction="read",source="amd_df"}: 76.8e9, 51.2e9 per socket
    link_io: opt_in
    pcie_io: opt_in
