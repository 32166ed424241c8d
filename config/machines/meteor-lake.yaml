# A hybrid laptop whose E-cores count FLOPs too.
extends: [raptor-lake]
cpu: {model: 0xaa, brand: Intel(R) Core(TM) Ultra 7 155H}
pmus:
  cpu_atom:
    counters: 8
    aliases: {topdown-retiring: "event=0x72,umask=0x0"}
    events:
      retiring: {config: 0x72}
      fp64 operations: {config: 0x01c8, follows: compute, rate: 2e9}
      fp32 operations: {config: 0x02c8, follows: compute, rate: 1e9}
expect:
  flops: # P-cores: fp64 0.2 + 2 × 0.3 + 4 × 0.5 = 2.8, and fp32 0.1 + 4 × 0.15 + 8 × 0.25 = 2.7
    hwc_cpu_flops_total: 90e9 per socket
    hwc_cpu_flops_total{precision="fp64"}: 49.6e9 per socket
  topdown: # 12 × 6 + 8 × 3
    hwc_cpu_topdown_slots_total{category="retiring"}: 96e9 per socket
