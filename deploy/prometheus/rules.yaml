# Recording rules and alerts for hwc-exporter. rules.test.yaml has their tests.
groups:
  - name: hwc-exporter.rates
    rules:
      - record: socket:hwc_memory_io_bytes:rate5m
        expr: sum without (memory, direction, source) (rate(hwc_memory_io_bytes_total[5m]))
      - record: socket:hwc_memory_estimated_io_bytes:rate5m
        expr: sum without (memory, direction, source) (rate(hwc_memory_estimated_io_bytes_total[5m]))
      # Watts: the package, plus its DRAM where that has a meter.
      - record: socket:hwc_energy_joules:rate5m
        expr: sum without (domain, source) (rate(hwc_energy_joules_total[5m]))
      - record: socket:hwc_cpu_flops:rate5m
        expr: sum without (l3, cpu, precision) (rate(hwc_cpu_flops_total[5m]))

      - record: instance:hwc_memory_io_bytes:rate5m
        expr: sum without (socket) (socket:hwc_memory_io_bytes:rate5m)
      - record: instance:hwc_energy_joules:rate5m
        expr: sum without (socket) (socket:hwc_energy_joules:rate5m)
      - record: instance:hwc_cpu_flops:rate5m
        expr: sum without (socket) (socket:hwc_cpu_flops:rate5m)

      # A pause stops some counters and not others, so a window with a pause in it gets no ratio.
      # Ratios across units take only those sockets that measure both parts.
      - record: instance:hwc_instructions_per_cycle:ratio_rate5m
        expr: |
          sum without (socket, l3, cpu) (rate(hwc_cpu_instructions_total[5m]))
          / (sum without (socket, l3, cpu) (rate(hwc_cpu_cycles_total[5m])) > 0)
      - record: instance:hwc_cpu_frequency_hertz:ratio_rate5m
        expr: |
          sum without (socket, l3, cpu) (rate(hwc_cpu_cycles_total[5m]))
          / (sum without (socket, l3, cpu) (rate(hwc_cpu_active_seconds_total[5m])) > 0)
          unless on (job, instance) last_over_time(hwc_measurement_status{reason="paused"}[5m])
      # An idle node may rightly run slowly, so only nodes with 40% of their CPUs busy are compared.
      - record: instance:hwc_busy_cpu_frequency_hertz:ratio_rate5m
        expr: |
          instance:hwc_cpu_frequency_hertz:ratio_rate5m
          * on (job, instance) group_left (vendor, family, model)
            max by (job, instance, vendor, family, model) (hwc_host_info)
          and on (job, instance) (
            sum by (job, instance) (rate(hwc_cpu_active_seconds_total[5m]))
            / sum by (job, instance) (
              hwc_online_cpus * on (job, instance, socket)
              sum by (job, instance, socket) (rate(hwc_coverage_seconds_total{measurement="active_time"}[5m]))
            ) > 0.4
          )
      # Arithmetic intensity, from measured traffic only.
      - record: instance:hwc_flops_per_byte:ratio_rate5m
        expr: |
          sum without (socket) (socket:hwc_cpu_flops:rate5m and socket:hwc_memory_io_bytes:rate5m)
          / (sum without (socket) (socket:hwc_memory_io_bytes:rate5m and socket:hwc_cpu_flops:rate5m) > 0)
          unless on (job, instance) last_over_time(hwc_measurement_status{reason="paused"}[5m])
      - record: instance:hwc_flops_per_joule:ratio_rate5m
        expr: |
          sum without (socket) (socket:hwc_cpu_flops:rate5m and socket:hwc_energy_joules:rate5m)
          / (sum without (socket) (socket:hwc_energy_joules:rate5m and socket:hwc_cpu_flops:rate5m) > 0)
          unless on (job, instance) last_over_time(hwc_measurement_status{reason="paused"}[5m])

  - name: hwc-exporter.alerts
    rules:
      - alert: HwcMeasurementLost
        expr: |
          hwc_measurement_status{reason!~"paused|disabled|opt_in|not_needed|isolated|suspended"} == 0
          and on (job, instance, measurement) (max_over_time(hwc_measurement_status{reason="ok"}[1d]) == 1)
          unless on (job, instance, measurement) (hwc_measurement_status == 1)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A measurement that worked within the last day has stopped.
          description: >-
            {{ $labels.instance }} no longer measures {{ $labels.measurement }}: {{ $labels.reason }}.
            Run `hwc-exporter probe` there for the remedy.
      - alert: HwcLowCoverage
        expr: |
          sum without (state) (rate(hwc_coverage_seconds_total{state="missed"}[15m]))
          / sum without (state) (rate(hwc_coverage_seconds_total[15m])) > 0.1
          and on (job, instance, measurement) (hwc_measurement_status == 1)
          unless on (job, instance) last_over_time(hwc_measurement_status{reason=~"paused|isolated"}[15m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A measurement misses part of the time, so its totals are too low.
          description: >-
            {{ $labels.instance }} misses {{ $value | humanizePercentage }} of {{ $labels.measurement }}
            on socket {{ $labels.socket }}. Another program may hold the counters.
      - alert: HwcCountersDenied
        expr: count without (measurement, source, reason) (hwc_measurement_status{reason="denied"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The agent lacks the privilege to count.
          description: >-
            {{ $labels.instance }} is denied {{ $value }} measurements.
            The agent's log and `hwc-exporter probe` name the remedy.
      - alert: HwcLedgerFailing
        expr: |
          increase(hwc_ledger_errors_total[5m]) > 0
          or (hwc_ledger_records_waiting > 0 and increase(hwc_ledger_records_written_total[5m]) == 0)
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The job ledger cannot be written.
          description: >-
            {{ $labels.instance }} cannot store its jobs' records, and will drop them if this lasts.
            The agent's log names the cause.
      - alert: HwcLedgerDroppedRecords
        expr: hwc_ledger_records_dropped_total - min_over_time(hwc_ledger_records_dropped_total[1d]) > 0
        labels:
          severity: critical
        annotations:
          summary: Jobs are missing from the ledger.
          description: >-
            {{ $labels.instance }} has dropped {{ $value }} records within the last day.
            `hwc-exporter jobs` there says when their jobs ended.
      # Empty channels are silent too, so the socket must have fewer than it had, or than is usual.
      - alert: HwcMemoryChannelSilent
        expr: |
          hwc_memory_channels{state="silent"} > 0
          and on (job, instance, socket) (
            hwc_memory_channels{state="active"} < max_over_time(hwc_memory_channels{state="active"}[1d])
            or
            hwc_memory_channels{state="active"} * on (job, instance) group_left (vendor, family, model)
              max by (job, instance, vendor, family, model) (hwc_host_info)
            < on (job, vendor, family, model) group_left () quantile by (job, vendor, family, model) (0.5,
              hwc_memory_channels{state="active"} * on (job, instance) group_left (vendor, family, model)
                max by (job, instance, vendor, family, model) (hwc_host_info)
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A memory channel carries no traffic.
          description: >-
            Socket {{ $labels.socket }} of {{ $labels.instance }} has {{ $value }} silent memory channels,
            and fewer active ones than it had or than its peers have. Check its DIMMs.
      - alert: HwcClockLow
        expr: |
          instance:hwc_busy_cpu_frequency_hertz:ratio_rate5m
          / on (job, vendor, family, model) group_left () (
            quantile by (job, vendor, family, model) (0.5, instance:hwc_busy_cpu_frequency_hertz:ratio_rate5m)
            and count by (job, vendor, family, model) (instance:hwc_busy_cpu_frequency_hertz:ratio_rate5m) >= 3
          ) < 0.7
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A busy node's clock is well below that of others of its CPU model.
          description: >-
            {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the usual clock.
            See hwc_cpu_throttled_seconds_total and hwc_power_limit_watts, and check its cooling and governor.
      # The Slurm prolog's holds end with their jobs, which may well run for hours.
      - alert: HwcHoldForgotten
        expr: hwc_hold_info{until="resume", hold!~"slurm-.*"}
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: A pause without an end has lasted two hours.
          description: >-
            {{ $labels.instance }} counts no FLOPs or bytes until `hwc-exporter resume` releases
            the hold {{ $labels.hold }}.
      - alert: HwcPausedForADay
        expr: count without (hold, until) (hwc_hold_info)
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: The agent has been paused for a day.
          description: >-
            {{ $labels.instance }} counts no FLOPs or bytes. hwc_hold_info names the holds.
