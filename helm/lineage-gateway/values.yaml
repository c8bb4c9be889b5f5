# postgres: a Deployment, whose replicas share a buffer in your PostgreSQL. Needs config.buffer.url_file.
# shared:   a StatefulSet of one replica, which buffers on its own volume.
# sidecar:  no workload, only the config and pod templates for a sidecar in your own pods.
mode: shared

# No image is published: build the Dockerfile, push it to your registry and name it here.
image:
  repository: localhost/lineage-gateway
  tag: ""      # default: the chart's appVersion
  digest: ""   # wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The gateway's own config (docs/configuration.md). The chart fills in the listen addresses, the
# buffer and an admin token. Pods reload it by themselves, and are replaced only for a setting that
# needs a restart.
config: {}
  # auth:
  #   api_keys:
  #     - {name: spark, key_file: /etc/secrets/lineage-gateway-key/api-key}
  # buffer: {url_file: /etc/secrets/lineage-gateway-database/url}   # for `mode: postgres`
  # targets:
  #   marquez: {type: marquez, url: "http://marquez:5000"}

# Names of existing Secrets. Each is mounted at /etc/secrets/NAME/, for the config's `*_file` keys.
secrets: []

# For `${VAR}` in the config. Unlike a mounted Secret, a changed variable needs a restart.
# A variable that holds a secret takes a valueFrom, not a value.
env: []
envFrom: []

# Only for `mode: sidecar`, which uses none of the keys that follow this block.
sidecar:
  # Where events go while config.targets is empty.
  forwardUrl: http://lineage-gateway:5080
  # The Secret with an API key of that gateway. An empty name sends none.
  apiKeySecret:
    name: lineage-gateway-key
    key: api-key
  # The kubelet evicts the whole pod past this, so the chart keeps the buffer well below it.
  volumeSizeLimit: 512Mi
  # No limit on ephemeral-storage: it would become the limit of the whole pod, driver included.
  resources:
    requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 512Mi}
    limits: {memory: 1Gi}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}

# Default: 2 with `mode: postgres`, and 1 with `mode: shared`, which takes no more.
replicas: null

# What becomes of the buffers that an upgrade takes out of use. The chart refuses the upgrade until
# each is named here. docs/moving-a-buffer.md has the steps.
migrate:
  # With `mode: postgres`, these two hold delivery back and install the Job that moves the events.
  claims: []   # the PersistentVolumeClaims of `mode: shared`
  kafka: {}    # the config.buffer of `mode: kafka`
  path: data   # the buffer's directory within each claim
  # Claims, `kafka` or `postgres`: buffers that hold nothing which you still want delivered.
  leaveBehind: []

# Only for `mode: shared`. Kubernetes does not let an upgrade change these.
persistence:
  size: 10Gi         # buffer.max_bytes defaults to 80% of it, less the files that max_files allows
  storageClass: ""   # block storage; SQLite is not safe on NFS

# Only for `mode: postgres`. More replicas accept more events; one delivers at a time.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

# A stopping pod keeps accepting events for this long, while Services stop sending it any.
preStopSeconds: 10

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 5080
  sessionAffinity: None
  annotations: {}

# Exposes the ingest port only. Give the gateway a host of its own: clients drop a path prefix.
# The chart raises nginx's body limit to the gateway's; other controllers need `annotations`.
ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  annotations: {}

# Lists of NetworkPolicy peers. An empty ingestFrom admits every pod of the cluster; an empty
# adminFrom admits none, so add Prometheus there.
networkPolicy:
  enabled: false
  ingestFrom: []
  adminFrom: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  disabledAlerts: []

# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1536Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountName: ""
# Needed only to check producers' service-account tokens (docs/deployment.md).
automountServiceAccountToken: false
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}             # default: replicas prefer different nodes
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""
