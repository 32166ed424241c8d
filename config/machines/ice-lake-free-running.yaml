# Ice Lake on which only the free-running memory controllers show.
extends: [ice-lake]
topology: {cores: 8}
pmus: {uncore_imc: null}
expect:
  memory_io:
    hwc_memory_io_bytes_total{direction="read",source="uncore_imc_free_running"}: 76.8e9, 51.2e9 per socket
  l3_cache: null
