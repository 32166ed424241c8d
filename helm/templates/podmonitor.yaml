{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "hwc-exporter.metadata" (dict "root" . "labels" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hwc-exporter.selector" . | nindent 6 }}
  podMetricsEndpoints:
    {{- include "hwc-exporter.endpoint" .Values.podMonitor | nindent 4 }}
{{- end }}
