title: Intel Arrow Lake, Lunar Lake and Panther Lake
extends: intel-meteor-lake
match:
  - {vendor: GenuineIntel, family: 6, models: [0xbd, 0xc5, 0xc6, 0xcc, 0xe5]}

counters:
  cpu_core: 10
  cpu_lowpower: 8

peak_flops_per_cycle: {cpu_atom: 16, cpu_lowpower: 8}
