# A two-socket Granite Rapids Xeon. Each channel has two sub-channels, and this kernel's aliases
# name only the first.
extends: [sapphire-rapids]
cpu:
  model: 0xad
  stepping: 1
  brand: Intel(R) Xeon(R) 6730P
  leaves:
    "0x7.1": [0x200030, 0, 0, 0x4000] # AMX-FP16, PREFETCHI
pmus:
  uncore_imc:
    events:
      reads of the second sub-channel: {config: 0xcf06, rate: [1e8, 0.5e8]}
      writes of the second sub-channel: {config: 0xf006, rate: 0.25e8}
  uncore_imc_free_running: null
truth: {memory_bytes: [166.4e9, 115.2e9]}
expect:
  memory_io: # eight channels, 64 bytes a command
    hwc_memory_io_bytes_total{direction="read",memory="dram"}: 128e9, 76.8e9 per socket
    hwc_memory_io_bytes_total{direction="write",memory="dram"}: 38.4e9 per socket
  topdown:
    hwc_cpu_topdown_slots_total{category="retiring"}: 6e9 per cpu
    hwc_cpu_topdown_slots_total{category="bad_speculation"}: 1e9 per cpu
    hwc_cpu_topdown_slots_total{category="frontend_bound"}: 3e9 per cpu
    hwc_cpu_topdown_slots_total{category="backend_bound"}: 8e9 per cpu
  package_cstate:
    hwc_package_cstate_seconds_total{state="c2"}: 0.004 per socket
expect_enabled: null
