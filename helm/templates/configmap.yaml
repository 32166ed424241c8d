apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hwc-exporter.metadata" (dict "root" .) | nindent 2 }}
data:
  hwc-exporter.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
