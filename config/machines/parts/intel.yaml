# The core PMU of Intel's performance cores from Ice Lake on.
extends: [parts/x86]
cpu: {vendor: GenuineIntel, family: 6}
nmi_watchdog: true
pmus:
  cpu:
    scope: cpu
    counters: 8
    format: {event: "config:0-7", umask: "config:8-15", edge: "config:18", pc: "config:19", inv: "config:23", cmask: "config:24-31"}
    aliases:
      cpu-cycles: event=0x3c
      instructions: event=0xc0
      ref-cycles: event=0x00,umask=0x03
      branch-misses: event=0xc5
      cache-references: event=0x2e,umask=0x4f
      cache-misses: event=0x2e,umask=0x41
      slots: event=0x00,umask=0x4
      topdown-retiring: event=0x00,umask=0x80
      topdown-bad-spec: event=0x00,umask=0x81
      topdown-fe-bound: event=0x00,umask=0x82
      topdown-be-bound: event=0x00,umask=0x83
    events:
      cycles: {config: 0x3c, generic: 0, fixed: true, rate: 3e9}
      instructions: {config: 0xc0, generic: 1, fixed: true, follows: compute, rate: 4.5e9}
      reference cycles: {config: 0x300, generic: 9, fixed: true, unit: tsc, rate: 1}
      last-level requests: {config: 0x4f2e, generic: 2, among_first: 4, rate: 4e7}
      last-level misses: {config: 0x412e, generic: 3, among_first: 4, follows: fills, rate: 1.5e7}
      branch misses: {config: 0xc5, generic: 5, rate: 6e6}
      slots: {config: 0x400, fixed: true, rate: 18e9}
      retiring: {config: 0x8000, counters: 0, leader: slots, rate: 6e9}
      bad speculation: {config: 0x8100, counters: 0, leader: slots, rate: 1e9}
      frontend bound: {config: 0x8200, counters: 0, leader: slots, rate: 3e9}
      backend bound: {config: 0x8300, counters: 0, leader: slots, rate: 8e9}
      # Instructions, which count twice if fused. A mask of several bits counts their sum.
      scalar fp64: {config: 0x01c7, follows: compute, rate: 2e8}
      scalar fp32: {config: 0x02c7, follows: compute, rate: 1e8}
      128-bit fp64: {config: 0x04c7, follows: compute, rate: 3e8}
      128-bit fp32: {config: 0x08c7, follows: compute, rate: 1.5e8}
      256-bit fp64: {config: 0x10c7, follows: compute, rate: 5e8}
      256-bit fp32: {config: 0x20c7, follows: compute, rate: 2.5e8}
      512-bit fp64: {config: 0x40c7, follows: compute, rate: 9e8}
      512-bit fp32: {config: 0x80c7, follows: compute, rate: 2e8}
      one lane: {config: 0x03c7, follows: compute, rate: 3e8}
      four lanes: {config: 0x18c7, follows: compute, rate: 6.5e8}
      eight lanes: {config: 0x60c7, follows: compute, rate: 11.5e8}
truth: {flops: 15.9e9}
expect:
  cycles:
    hwc_cpu_cycles_total: 3e9 per cpu
  instructions:
    hwc_cpu_instructions_total: 4.5e9 per cpu
  flops:
    # fp64: 0.2 + 2 × 0.3 + 4 × 0.5 + 8 × 0.9 = 10. fp32: 0.1 + 4 × 0.15 + 8 × 0.25 + 16 × 0.2 = 5.9.
    hwc_cpu_flops_total: 15.9e9 per cpu
