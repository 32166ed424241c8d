# What every x86 machine here shares: AVX2, and the msr and power PMUs.
cpu:
  xcr0: 0x7
  leaves:
    "0x1": [0, 0, 0x7c181201, 0x06000000] # SSE2 to SSE4.2, FMA, OSXSAVE, AVX, F16C, RDRAND
    "0x7": [0, 0x20, 0, 0] # AVX2
pmus:
  msr:
    scope: cpu
    format: {event: "config:0-63"}
    aliases: {tsc: event=0x00, aperf: event=0x01, mperf: event=0x02}
    events:
      tsc: {config: 0, unit: tsc, rate: 1, idle: 1}
      aperf: {config: 1, unit: tsc, rate: 1.2}
      mperf: {config: 2, unit: tsc, rate: 1}
  power:
    scope: socket
    format: {event: "config:0-7"}
    aliases:
      energy-pkg: event=0x02
      energy-pkg.scale: "2.3283064365386962890625e-10"
      energy-pkg.unit: Joules
    events:
      package: {config: 2, unit: joules, rate: 120, idle: 25}
expect:
  active_time:
    hwc_cpu_active_seconds_total: 1 per cpu
  package_energy:
    hwc_energy_joules_total{domain="package",source="power"}: 120 per socket
