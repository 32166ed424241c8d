{{- $security := deepCopy .Values.securityContext }}
{{- $capabilities := $security.capabilities | default dict }}
{{- $needed := ternary (list "PERFMON" "SYS_ADMIN") (list "PERFMON") .Values.perfEventParanoid3 }}
{{- $_ := set $capabilities "add" (concat $needed ($capabilities.add | default list) | uniq) }}
{{- $_ = set $security "capabilities" $capabilities }}
{{- $monitored := or .Values.serviceMonitor.enabled .Values.podMonitor.enabled }}
{{- $annotations := dict "checksum/config" (toYaml .Values.config | sha256sum) }}
{{- if not $monitored }}
{{- $_ = set $annotations "prometheus.io/scrape" "true" }}
{{- $_ = set $annotations "prometheus.io/port" (toString .Values.port) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "hwc-exporter.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "hwc-exporter.selector" . | nindent 6 }}
  updateStrategy:
    {{- toYaml .Values.updateStrategy | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "hwc-exporter.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        {{- mergeOverwrite $annotations .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: hwc-exporter
          {{- with .Values.image }}
          image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          {{- with .Values.extraArgs }}
          args:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # Variables and not flags, so that `kubectl exec ... hwc-exporter probe` sees them too.
          env:
            - name: HWC_CONFIG
              value: /etc/hwc-exporter/config/hwc-exporter.yaml
            - name: HWC_WEB_LISTEN_ADDRESS
              value: ":{{ .Values.port }}"
            {{- if .Values.webConfigSecret }}
            - name: HWC_WEB_CONFIG_FILE
              value: /etc/hwc-exporter/web/web.yaml
            {{- end }}
            - name: HWC_PATH_SYSFS
              value: /host/sys
            {{- if .Values.podAccounting.enabled }}
            - name: HWC_WORKLOADS
              value: {{ dig "workloads" "kinds" list .Values.config | concat (list "kubernetes") | uniq | join "," }}
            {{- end }}
            - name: HWC_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: service.instance.id=$(HWC_NODE_NAME),host.name=$(HWC_NODE_NAME),k8s.node.name=$(HWC_NODE_NAME)
            {{- with .Values.otlp }}
            {{- if .endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ .endpoint | quote }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ .protocol }}
            {{- end }}
            {{- if .headersSecret.name }}
            - name: OTEL_EXPORTER_OTLP_HEADERS
              valueFrom:
                secretKeyRef:
                  {{- toYaml .headersSecret | nindent 18 }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            {{- if $.Values.webConfigSecret }}
            # kubelet has no password or client certificate to give.
            tcpSocket:
            {{- else }}
            httpGet:
              path: {{ $path }}
            {{- end }}
              port: metrics
            timeoutSeconds: 5
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml $security | nindent 12 }}
          volumeMounts:
            - name: config
              mountPath: /etc/hwc-exporter/config
              readOnly: true
            - name: state
              mountPath: /var/lib/hwc-exporter
            # A container's own /sys hides powercap, resctrl and other pods' cgroups.
            - name: sys
              mountPath: /host/sys
              readOnly: true
              {{- if semverCompare ">=1.31-0" .Capabilities.KubeVersion.Version }}
              recursiveReadOnly: IfPossible
              {{- end }}
            # Read-only even on runtimes that leave the mounts below a read-only one writable.
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
              readOnly: true
              {{- if semverCompare ">=1.31-0" .Capabilities.KubeVersion.Version }}
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- if .Values.podAccounting.enabled }}
            - name: pod-logs
              mountPath: /var/log/pods
              readOnly: true
            {{- end }}
            {{- if .Values.webConfigSecret }}
            - name: web
              mountPath: /etc/hwc-exporter/web
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "hwc-exporter.fullname" . | quote }}
        - name: sys
          hostPath:
            path: /sys
        - name: cgroup
          hostPath:
            path: /sys/fs/cgroup
        {{- if .Values.podAccounting.enabled }}
        - name: pod-logs
          hostPath:
            path: /var/log/pods
        - name: state
          hostPath:
            path: {{ .Values.podAccounting.stateHostPath | quote }}
            type: DirectoryOrCreate
        {{- else }}
        - name: state
          emptyDir: {}
        {{- end }}
        {{- with .Values.webConfigSecret }}
        - name: web
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
