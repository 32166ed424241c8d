title: Intel Clearwater Forest
extends: intel-sierra-forest
match:
  - {vendor: GenuineIntel, family: 6, models: [0xdd]}

peak_flops_per_cycle: {cpu: 16}
