# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]

tests:
  - name: rates and ratios of a node whose second socket has no memory counters
    interval: 1m
    input_series:
      - series: hwc_cpu_flops_total{instance="a", socket="0", precision="fp64"}
        values: 0+18000x10
      - series: hwc_cpu_flops_total{instance="a", socket="0", precision="fp32"}
        values: 0+6000x10
      - series: hwc_cpu_flops_total{instance="a", socket="1", precision="fp64"}
        values: 0+48000x10
      - series: hwc_memory_io_bytes_total{instance="a", socket="0", memory="dram", direction="read", source="imc"}
        values: 0+9000x10
      - series: hwc_memory_io_bytes_total{instance="a", socket="0", memory="dram", direction="write", source="imc"}
        values: 0+3000x10
      - series: hwc_memory_estimated_io_bytes_total{instance="a", socket="1", memory="dram", direction="read", source="fills"}
        values: 0+600x10
      - series: hwc_energy_joules_total{instance="a", socket="0", domain="package", source="rapl"}
        values: 0+6000x10
      - series: hwc_energy_joules_total{instance="a", socket="0", domain="dram", source="rapl"}
        values: 0+1200x10
      - series: hwc_energy_joules_total{instance="a", socket="1", domain="package", source="rapl"}
        values: 0+10800x10
      - series: hwc_cpu_cycles_total{instance="a", socket="0", cpu="0"}
        values: 0+180e9x10
      - series: hwc_cpu_cycles_total{instance="a", socket="1", cpu="1"}
        values: 0+90e9x10
      - series: hwc_cpu_instructions_total{instance="a", socket="0", cpu="0"}
        values: 0+540e9x10
      - series: hwc_cpu_active_seconds_total{instance="a", socket="0", cpu="0"}
        values: 0+60x10
      - series: hwc_cpu_active_seconds_total{instance="a", socket="1", cpu="1"}
        values: 0+30x10
    promql_expr_test:
      - expr: '{__name__=~"(instance|socket):.*"}'
        eval_time: 10m
        exp_samples:
          - { labels: 'socket:hwc_cpu_flops:rate5m{instance="a", socket="0"}', value: 400 }
          - { labels: 'socket:hwc_cpu_flops:rate5m{instance="a", socket="1"}', value: 800 }
          - { labels: 'socket:hwc_memory_io_bytes:rate5m{instance="a", socket="0"}', value: 200 }
          - { labels: 'socket:hwc_memory_estimated_io_bytes:rate5m{instance="a", socket="1"}', value: 10 }
          - { labels: 'socket:hwc_energy_joules:rate5m{instance="a", socket="0"}', value: 120 }
          - { labels: 'socket:hwc_energy_joules:rate5m{instance="a", socket="1"}', value: 180 }
          - { labels: 'instance:hwc_cpu_flops:rate5m{instance="a"}', value: 1200 }
          - { labels: 'instance:hwc_memory_io_bytes:rate5m{instance="a"}', value: 200 }
          - { labels: 'instance:hwc_energy_joules:rate5m{instance="a"}', value: 300 }
          - { labels: 'instance:hwc_instructions_per_cycle:ratio_rate5m{instance="a"}', value: 2 }
          - { labels: 'instance:hwc_cpu_frequency_hertz:ratio_rate5m{instance="a"}', value: 3e9 }
          # 400 / 200: the second socket's FLOPs have no bytes to go with them.
          - { labels: 'instance:hwc_flops_per_byte:ratio_rate5m{instance="a"}', value: 2 }
          - { labels: 'instance:hwc_flops_per_joule:ratio_rate5m{instance="a"}', value: 4 }

  - name: no ratio by zero, and none across a pause
    interval: 1m
    input_series:
      - series: hwc_cpu_instructions_total{instance="halted", socket="0"}
        values: 5x10
      - series: hwc_cpu_cycles_total{instance="halted", socket="0"}
        values: 5x10
      - series: hwc_cpu_flops_total{instance="paused", socket="0"}
        values: 0+60x6 stale _ 420 480
      - series: hwc_energy_joules_total{instance="paused", socket="0"}
        values: 0+60x10
      - series: hwc_measurement_status{instance="paused", measurement="flops", reason="paused"}
        values: _x7 0 0 stale
    promql_expr_test:
      - expr: '{__name__=~".*:ratio_rate5m"}'
        eval_time: 6m
        exp_samples:
          - { labels: 'instance:hwc_flops_per_joule:ratio_rate5m{instance="paused"}', value: 1 }
      - expr: '{__name__=~".*:ratio_rate5m"}'
        eval_time: 10m
        exp_samples: []

  - name: a lost measurement alerts, but not a pause, a fallback or one that never worked
    interval: 1m
    input_series:
      - series: hwc_measurement_status{instance="a", measurement="flops", source="core", reason="ok"}
        values: 1x9 stale
      - series: hwc_measurement_status{instance="a", measurement="flops", reason="starved"}
        values: _x10 0x30
      - series: hwc_measurement_status{instance="a", measurement="cycles", reason="ok"}
        values: 1x9 stale
      - series: hwc_measurement_status{instance="a", measurement="cycles", reason="paused"}
        values: _x10 0x30
      - series: hwc_measurement_status{instance="a", measurement="gpu", reason="ok"}
        values: 1x9 stale
      - series: hwc_measurement_status{instance="a", measurement="gpu", reason="suspended"}
        values: _x10 0x30
      - series: hwc_measurement_status{instance="a", measurement="memory_io", source="umc", reason="not_counting"}
        values: 0x40
      - series: hwc_measurement_status{instance="a", measurement="memory_io", source="df", reason="ok"}
        values: 1x40
      - series: hwc_measurement_status{instance="a", measurement="amx", reason="unsupported"}
        values: 0x40
    alert_rule_test:
      - { alertname: HwcMeasurementLost, eval_time: 20m, exp_alerts: [] }
      - alertname: HwcMeasurementLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, measurement: flops, reason: starved }
            exp_annotations:
              summary: A measurement that worked within the last day has stopped.
              description: "a no longer measures flops: starved. Run `hwc-exporter probe` there for the remedy."

  - name: missed time alerts, but not scaled time or isolated CPUs
    interval: 1m
    input_series:
      - series: hwc_measurement_status{instance="a", measurement="flops", reason="ok"}
        values: 1x40
      - series: hwc_coverage_seconds_total{instance="a", measurement="flops", socket="0", state="counted"}
        values: 0+45x40
      - series: hwc_coverage_seconds_total{instance="a", measurement="flops", socket="0", state="missed"}
        values: 0+15x40
      - series: hwc_coverage_seconds_total{instance="a", measurement="flops", socket="1", state="scaled"}
        values: 0+60x40
      - series: hwc_coverage_seconds_total{instance="a", measurement="flops", socket="1", state="missed"}
        values: 0x40
      - series: hwc_measurement_status{instance="b", measurement="flops", reason="ok"}
        values: 1x40
      - series: hwc_measurement_status{instance="b", measurement="flops", reason="isolated"}
        values: 0x40
      - series: hwc_coverage_seconds_total{instance="b", measurement="flops", socket="0", state="missed"}
        values: 0+30x40
    alert_rule_test:
      - alertname: HwcLowCoverage
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, measurement: flops, socket: "0" }
            exp_annotations:
              summary: A measurement misses part of the time, so its totals are too low.
              description: a misses 25% of flops on socket 0. Another program may hold the counters.

  - name: a denied node alerts once
    interval: 1m
    input_series:
      - series: hwc_measurement_status{instance="a", measurement="cycles", reason="denied"}
        values: 0x20
      - series: hwc_measurement_status{instance="a", measurement="flops", reason="denied"}
        values: 0x20
      - series: hwc_measurement_status{instance="b", measurement="flops", reason="unsupported"}
        values: 0x20
    alert_rule_test:
      - alertname: HwcCountersDenied
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The agent lacks the privilege to count.
              description: a is denied 2 measurements. The agent's log and `hwc-exporter probe` name the remedy.

  - name: a ledger that keeps failing or hangs alerts, but not one that is busy or has recovered
    interval: 1m
    input_series:
      - series: hwc_ledger_errors_total{instance="full"}
        values: 0+60x30
      - series: hwc_ledger_records_waiting{instance="hung"}
        values: 2x30
      - series: hwc_ledger_records_written_total{instance="hung"}
        values: 7x30
      - series: hwc_ledger_records_waiting{instance="busy"}
        values: 2x30
      - series: hwc_ledger_records_written_total{instance="busy"}
        values: 0+100x30
      - series: hwc_ledger_errors_total{instance="recovered"}
        values: 0x10 1x20
    alert_rule_test:
      - { alertname: HwcLedgerFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: HwcLedgerFailing
        eval_time: 27m
        exp_alerts:
          - exp_labels: { severity: critical, instance: full }
            exp_annotations:
              summary: The job ledger cannot be written.
              description: full cannot store its jobs' records, and will drop them if this lasts. The agent's log names the cause.
          - exp_labels: { severity: critical, instance: hung }
            exp_annotations:
              summary: The job ledger cannot be written.
              description: hung cannot store its jobs' records, and will drop them if this lasts. The agent's log names the cause.

  - name: records that a restart finds dropped alert for a day, and old ones do not
    interval: 5m
    input_series:
      - series: hwc_ledger_records_dropped_total{instance="a"}
        values: 2 2 _ _ 5x300
      - series: hwc_ledger_records_dropped_total{instance="b"}
        values: 9x304
    alert_rule_test:
      - alertname: HwcLedgerDroppedRecords
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: Jobs are missing from the ledger.
              description: a has dropped 3 records within the last day. `hwc-exporter jobs` there says when their jobs ended.
      - { alertname: HwcLedgerDroppedRecords, eval_time: 25h, exp_alerts: [] }

  - name: a silent channel alerts if it is new or unusual, and empty channels do not
    interval: 1m
    input_series:
      - { series: 'hwc_host_info{instance="a", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_memory_channels{instance="a", socket="0", state="active"}', values: 8x40 }
      - { series: 'hwc_memory_channels{instance="a", socket="0", state="silent"}', values: 4x40 }
      - { series: 'hwc_host_info{instance="b", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_memory_channels{instance="b", socket="0", state="active"}', values: 8x40 }
      - { series: 'hwc_memory_channels{instance="b", socket="0", state="silent"}', values: 4x40 }
      - { series: 'hwc_host_info{instance="booted-short", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_memory_channels{instance="booted-short", socket="0", state="active"}', values: 7x40 }
      - { series: 'hwc_memory_channels{instance="booted-short", socket="0", state="silent"}', values: 5x40 }
      - { series: 'hwc_host_info{instance="lost-one", vendor="v", family="1", model="2"}', values: 1x40 }
      - { series: 'hwc_memory_channels{instance="lost-one", socket="0", state="active"}', values: 12x9 11x30 }
      - { series: 'hwc_memory_channels{instance="lost-one", socket="0", state="silent"}', values: 0x9 1x30 }
    alert_rule_test:
      - eval_time: 30m
        alertname: HwcMemoryChannelSilent
        exp_alerts:
          - exp_labels: { severity: warning, instance: booted-short, socket: "0", state: silent }
            exp_annotations:
              summary: A memory channel carries no traffic.
              description: >-
                Socket 0 of booted-short has 5 silent memory channels,
                and fewer active ones than it had or than its peers have. Check its DIMMs.
          - exp_labels: { severity: warning, instance: lost-one, socket: "0", state: silent }
            exp_annotations:
              summary: A memory channel carries no traffic.
              description: >-
                Socket 0 of lost-one has 1 silent memory channels,
                and fewer active ones than it had or than its peers have. Check its DIMMs.

  - name: a low clock alerts only on a busy node, beside busy nodes of its model
    interval: 1m
    input_series:
      - { series: 'hwc_host_info{instance="a", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_online_cpus{instance="a", socket="0"}', values: 1x40 }
      - { series: 'hwc_coverage_seconds_total{instance="a", socket="0", measurement="active_time", state="counted"}', values: 0+60x40 }
      - { series: 'hwc_cpu_cycles_total{instance="a", socket="0"}', values: 0+180e9x40 }
      - { series: 'hwc_cpu_active_seconds_total{instance="a", socket="0"}', values: 0+60x40 }
      - { series: 'hwc_host_info{instance="b", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_online_cpus{instance="b", socket="0"}', values: 1x40 }
      - { series: 'hwc_coverage_seconds_total{instance="b", socket="0", measurement="active_time", state="counted"}', values: 0+60x40 }
      - { series: 'hwc_cpu_cycles_total{instance="b", socket="0"}', values: 0+180e9x40 }
      - { series: 'hwc_cpu_active_seconds_total{instance="b", socket="0"}', values: 0+60x40 }
      - { series: 'hwc_host_info{instance="slow", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_online_cpus{instance="slow", socket="0"}', values: 1x40 }
      - { series: 'hwc_coverage_seconds_total{instance="slow", socket="0", measurement="active_time", state="counted"}', values: 0+60x40 }
      - { series: 'hwc_cpu_cycles_total{instance="slow", socket="0"}', values: 0+90e9x40 }
      - { series: 'hwc_cpu_active_seconds_total{instance="slow", socket="0"}', values: 0+60x40 }
      - { series: 'hwc_host_info{instance="idle", vendor="v", family="1", model="1"}', values: 1x40 }
      - { series: 'hwc_online_cpus{instance="idle", socket="0"}', values: 1x40 }
      - { series: 'hwc_coverage_seconds_total{instance="idle", socket="0", measurement="active_time", state="counted"}', values: 0+60x40 }
      - { series: 'hwc_cpu_cycles_total{instance="idle", socket="0"}', values: 0+6e9x40 }
      - { series: 'hwc_cpu_active_seconds_total{instance="idle", socket="0"}', values: 0+6x40 }
      - { series: 'hwc_host_info{instance="other-model", vendor="v", family="1", model="2"}', values: 1x40 }
      - { series: 'hwc_online_cpus{instance="other-model", socket="0"}', values: 1x40 }
      - { series: 'hwc_coverage_seconds_total{instance="other-model", socket="0", measurement="active_time", state="counted"}', values: 0+60x40 }
      - { series: 'hwc_cpu_cycles_total{instance="other-model", socket="0"}', values: 0+90e9x40 }
      - { series: 'hwc_cpu_active_seconds_total{instance="other-model", socket="0"}', values: 0+60x40 }
    alert_rule_test:
      - eval_time: 30m
        alertname: HwcClockLow
        exp_alerts:
          - exp_labels: { severity: warning, instance: slow, vendor: v, family: "1", model: "1" }
            exp_annotations:
              summary: A busy node's clock is well below that of others of its CPU model.
              description: >-
                slow runs at 50% of the usual clock.
                See hwc_cpu_throttled_seconds_total and hwc_power_limit_watts, and check its cooling and governor.

  - name: a hold without an end alerts after two hours, and any pause after a day
    interval: 4m
    input_series:
      - series: hwc_hold_info{instance="a", hold="default", until="resume"}
        values: 1x45
      - series: hwc_hold_info{instance="b", hold="slurm-7", until="resume"}
        values: 1x200
      - series: hwc_hold_info{instance="b", hold="command-9", until="exit"}
        values: _x100 1x280
      - series: hwc_hold_info{instance="c", hold="tuning", until="expiry"}
        values: 1x45
    alert_rule_test:
      - alertname: HwcHoldForgotten
        eval_time: 110m
      - alertname: HwcHoldForgotten
        eval_time: 130m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, hold: default, until: resume }
            exp_annotations:
              summary: A pause without an end has lasted two hours.
              description: a counts no FLOPs or bytes until `hwc-exporter resume` releases the hold default.
      - alertname: HwcPausedForADay
        eval_time: 23h
      - alertname: HwcPausedForADay
        eval_time: 25h
        exp_alerts:
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: The agent has been paused for a day.
              description: b counts no FLOPs or bytes. hwc_hold_info names the holds.
