{{- define "hwc-exporter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-hwc-exporter" .Release.Name) (contains "hwc-exporter" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "hwc-exporter.selector" -}}
app.kubernetes.io/name: hwc-exporter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, and optionally `suffix`, `namespace` and `labels`. */}}
{{- define "hwc-exporter.metadata" -}}
name: {{ print (include "hwc-exporter.fullname" .root) (.suffix | default "") | quote }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- include "hwc-exporter.selector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Takes a monitor's values. The labels match those that OTLP gives, and outlast a pod. */}}
{{- define "hwc-exporter.endpoint" -}}
- port: metrics
  {{- with .interval }}
  interval: {{ . }}
  {{- end }}
  relabelings:
    - action: replace
      sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: instance
    - action: replace
      replacement: hwc-exporter
      targetLabel: job
    {{- with .relabelings }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .metricRelabelings }}
  metricRelabelings:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .endpoint }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
