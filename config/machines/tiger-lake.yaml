# A laptop with AVX-512 and two free-running memory controllers.
extends: [parts/intel, parts/cstates]
cpu:
  model: 0x8c
  brand: 11th Gen Intel(R) Core(TM) i7-1165G7 @ 2.80GHz
  xcr0: 0xe7
  leaves: {"0x7": [0, 0xd0030020, 0x5f40, 0]}
topology: {cores: 4, threads: 2}
pmus:
  uncore_imc_free_running:
    units: 0-1
    format: {event: "config:0-7", umask: "config:8-15"}
    aliases: {data_read: "event=0xff,umask=0x20", data_write: "event=0xff,umask=0x30"}
    events:
      reads: {config: 0x20ff, rate: 2e8}
      writes: {config: 0x30ff, rate: 0.5e8}
  cpu:
    events:
      l2 requests: {config: 0xff24, among_first: 4, rate: 1.5e8}
      l2 misses: {config: 0x3f24, among_first: 4, rate: 5e7}
truth: {memory_bytes: 32e9}
expect:
  topdown:
    hwc_cpu_topdown_slots_total{category="backend_bound"}: 8e9 per cpu
  memory_io: # 64 bytes a count
    hwc_memory_io_bytes_total{direction="read"}: 25.6e9 per socket
    hwc_memory_io_bytes_total{direction="write"}: 6.4e9 per socket
