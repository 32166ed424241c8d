{{- if .Values.dashboards.enabled }}
{{- range $name := list "fleet" "node" "workload" }}
{{- with $.Values.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hwc-exporter.metadata" (dict "root" $ "suffix" (print "-" $name) "namespace" .namespace "labels" .labels) | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  hwc-{{ $name }}.json: |
    {{- $.Files.Get (printf "files/%s.json" $name) | required "a dashboard is missing from files/" | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
