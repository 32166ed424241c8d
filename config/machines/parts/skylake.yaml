# A Skylake core with SMT on: four counters, and top-down from ordinary events.
extends: [parts/intel]
cpu:
  leaves:
    "0xa": [0x07300404, 0, 0, 0x603] # 4 general and 3 fixed counters
pmus:
  cpu:
    counters: 4
    format: {any: "config:21"}
    aliases:
      slots: null
      topdown-retiring: null
      topdown-bad-spec: null
      topdown-fe-bound: null
      topdown-be-bound: null
      topdown-total-slots: event=0x3c,umask=0x0,any=1
      topdown-total-slots.scale: "2"
      topdown-slots-issued: event=0xe,umask=0x1
      topdown-slots-retired: event=0xc2,umask=0x2
      topdown-fetch-bubbles: event=0x9c,umask=0x1
      topdown-recovery-bubbles: event=0xd,umask=0x3,cmask=1,any=1
      topdown-recovery-bubbles.scale: "2"
    events:
      cycles of the core: {config: 0x20003c, fixed: true, rate: 3e9}
      ops issued: {config: 0x010e, rate: 3e9}
      ops retired: {config: 0x02c2, rate: 2.5e9}
      ops not delivered: {config: 0x019c, rate: 1e9}
      recovery cycles of the core: {config: 0x120030d, rate: 1e8}
      l2 requests: {config: 0xff24, rate: 1.5e8}
      l2 misses: {config: 0x3f24, rate: 5e7}
