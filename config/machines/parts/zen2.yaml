# Zen 2 has an older L3 format than Zen 3, and counts its three kinds of fill apart.
extends: [parts/zen3]
cpu: {family: 0x17}
pmus:
  cpu:
    events:
      fills from memory: {config: [0x4843, 0x4859, 0x485a], follows: fills, rate: 0.6e7}
      lines that the l2 prefetcher fetched: null
  amd_l3:
    format:
      coreid: null
      enallslices: null
      enallcores: null
      sliceid: null
      slicemask: config:48-51
      threadmask: config:56-63
    events:
      timed misses: {config: 0x3f9a}
