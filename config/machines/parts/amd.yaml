# The core and L3 PMUs of every Zen, with the L3 format of Zen 3 and later.
extends: [parts/x86]
cpu:
  vendor: AuthenticAMD
  leaves:
    "0x80000001": [0, 0, 0x11c00000, 0] # topology extensions; core, fabric and L3 counters
nmi_watchdog: true
pmus:
  cpu:
    scope: cpu
    counters: 6
    format: {event: "config:0-7,32-35", umask: "config:8-15", edge: "config:18", inv: "config:23", cmask: "config:24-31"}
    aliases:
      cpu-cycles: event=0x76
      instructions: event=0xc0
      branch-instructions: event=0xc2
      branch-misses: event=0xc3
      cache-references: event=0x60,umask=0xff
      cache-misses: event=0x64,umask=0x09
    events:
      cycles: {config: 0x76, generic: 0, rate: 4e9}
      instructions: {config: 0xc0, generic: 1, follows: compute, rate: 6e9}
      branches: {config: 0xc2, generic: 4, rate: 8e8}
      branch misses: {config: 0xc3, generic: 5, rate: 7e6}
  msr:
    aliases: {irperf: event=0x06}
    events:
      aperf: {unit: null, rate: 4e9} # the cycles
      irperf: {config: 6, follows: compute, rate: 6e9} # the instructions
  amd_l3:
    scope: l3
    counters: 6
    format:
      event: config:0-7
      umask: config:8-15
      coreid: config:42-44
      enallslices: config:46
      enallcores: config:47
      sliceid: config:48-50
      threadmask: config:56-57
    events:
      requests: {config: 0xff04, rate: 9e8}
      misses: {config: 0x0104, rate: 3e8}
expect:
  cycles:
    hwc_cpu_cycles_total: 4e9 per cpu
  instructions:
    hwc_cpu_instructions_total: 6e9 per cpu
  l3_cache:
    hwc_cache_requests_total{level="l3"}: 9e8 per l3
    hwc_cache_misses_total{level="l3"}: 3e8 per l3
  dram_energy: unsupported
