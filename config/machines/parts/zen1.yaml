# Zen 1 splits FLOPs by precision, and has no event for fills from memory.
extends: [parts/zen2]
cpu:
  leaves:
    "0x8000001a": [0x3, 0, 0, 0] # a 128-bit data path
pmus:
  cpu:
    events:
      flops: {config: 0xff03}
      fp32 flops: {config: 0x0f03, counters: 2, follows: compute, rate: 4e9}
      fp64 flops: {config: 0xf003, counters: 2, follows: compute, rate: 8e9}
      fills from memory: null
  msr: # Linux hides IRPERF, for erratum 1054.
    aliases: {irperf: null}
    events: {irperf: null}
