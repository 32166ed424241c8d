image:
  # There is no public image: build the Dockerfile, push it, and name it here.
  repository: localhost/hwc-exporter
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# Set this where kernel.perf_event_paranoid is 3 or more, as on Debian and Ubuntu. Such kernels
# refuse CAP_PERFMON, so the pod gets CAP_SYS_ADMIN as well.
perfEventParanoid3: false

# The agent's config file. A change rolls the pods. `port` sets the listen address.
config: {}
#  detail: l3
#  measurements:
#    enable: [topdown]

# FLOPs, bytes and joules for each pod. Pod names come from /var/log/pods, mounted read-only.
podAccounting:
  enabled: false
  # The folder on each node that keeps the ledger.
  stateHostPath: /var/lib/hwc-exporter

otlp:
  # Such as http://collector.monitoring:4318. Empty: nothing is pushed.
  endpoint: ""
  # http/protobuf or grpc.
  protocol: http/protobuf
  # A Secret whose key holds `name=value,name=value`.
  headersSecret:
    name: ""
    key: headers

port: 10917
hostNetwork: false
# A Secret with the key web.yaml, for TLS and passwords. Its other keys become files beside that.
webConfigSecret: ""

# These three need the Prometheus Operator. Enable one of the monitors, not both.
serviceMonitor:
  enabled: false
  labels: {}
  # Default: that of Prometheus.
  interval: ""
  relabelings: []
  metricRelabelings: []
  # Further fields of the endpoint, such as scheme, tlsConfig and basicAuth.
  endpoint: {}
podMonitor:
  enabled: false
  labels: {}
  interval: ""
  relabelings: []
  metricRelabelings: []
  endpoint: {}
prometheusRule:
  enabled: false
  labels: {}

# One ConfigMap for each dashboard, for Grafana's sidecar to find.
dashboards:
  enabled: false
  # Default: the release's.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may scrape. Empty: every pod of the release's namespace.
  from: []
  # Egress rules for OTLP. Empty: all egress if otlp.endpoint is set, else none.
  egress: []

# No CPU limit: a throttled reader misses its scrape's deadline.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    memory: 512Mi

# The container's. The chart adds the capabilities that it needs to those listed here.
securityContext:
  # Container runtimes make an added capability effective for uid 0 alone.
  runAsUser: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
podAnnotations: {}
podLabels: {}

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
