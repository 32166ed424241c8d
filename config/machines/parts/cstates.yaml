# Every residency counter that Linux's intel-cstate driver knows. A real part has only some.
pmus:
  cstate_core:
    scope: core
    format: {event: "config:0-63"}
    aliases: {c1-residency: event=0, c3-residency: event=1, c6-residency: event=2, c7-residency: event=3}
    events:
      c6: {config: 2, unit: tsc, rate: 0.01, idle: 0.6}
      others: {config: [0, 1, 3], unit: tsc, rate: 0.002, idle: 0.1}
  cstate_pkg:
    scope: socket
    format: {event: "config:0-63"}
    aliases:
      c2-residency: event=0
      c3-residency: event=1
      c6-residency: event=2
      c7-residency: event=3
      c8-residency: event=4
      c9-residency: event=5
      c10-residency: event=6
    events:
      c6: {config: 2, unit: tsc, rate: 0.004, idle: 0.3}
      others: {config: [0, 1, 3, 4, 5, 6], unit: tsc, rate: 0.001, idle: 0.05}
expect:
  core_cstate:
    hwc_core_cstate_seconds_total{state="c6"}: 0.01 per core
  package_cstate:
    hwc_package_cstate_seconds_total{state="c6"}: 0.004 per socket
