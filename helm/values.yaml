# docs/deploying.md has an example to start from.

image:
  # Required: where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Becomes sink.toml, key for key; see docs/configuration.md. `name`, `kafka.brokers` and
# `snowflake` are required. Without `buffer.memory`, it is three quarters of the memory limit.
config:
  http:
    # "[::]:8083" in an IPv6 cluster.
    listen: 0.0.0.0:8083

# Names of existing Secrets. Each key becomes the file /secrets/<name>/<key>.
secrets: []
# As in a container, for ${env:NAME} in the config.
env: []
envFrom: []

log:
  format: json
  level: info

# Times config.kafka.tasks, this should not exceed the number of partitions.
replicas: 1

# A pod that is back within session.timeout.ms keeps its partitions without a rebalance, and
# nobody reads them meanwhile. Makes a StatefulSet, because the ids need stable pod names.
staticMembership: false

resources:
  requests:
    cpu: 500m
  limits:
    memory: 512Mi

# config.kafka.drain_timeout plus 10 seconds if null.
terminationGracePeriodSeconds: null

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Scales on records not yet read. Needs KEDA, and the ServiceMonitor's labels on the metrics.
autoscaling:
  enabled: false
  # Required, such as http://prometheus-operated.monitoring:9090
  prometheusUrl: ""
  # The name of a TriggerAuthentication with a bearer token, if Prometheus needs one.
  bearerAuthentication: ""
  minReplicas: 1
  # Required: the number of partitions divided by config.kafka.tasks, or fewer.
  maxReplicas: null
  unreadRecordsPerPod: 500000

# These two need the Prometheus Operator, and the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your copy of docs/runbook.md can be read.
  runbookUrl: docs/runbook.md

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

serviceAccount:
  # An existing account to use, in place of the one that the chart makes.
  existing: ""
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  # Lets that user read the Secrets.
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []
