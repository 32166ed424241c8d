apiVersion: v2
name: hwc-exporter
description: Memory bandwidth, energy and FLOPs from the hardware counters of every node
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [prometheus, opentelemetry, perf, rapl, hpc]
annotations:
  artifacthub.io/license: MIT OR Apache-2.0
