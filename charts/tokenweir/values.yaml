# The image holds the manager and the limiter. None is published: build and push your own.
image:
  # Required, such as registry.example.com/tokenweir.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Used in place of the tag when set, such as sha256:4f53...
  digest: ""
  pullPolicy: IfNotPresent

# Such as [{name: registry}]. Injected pods get them too, so each must also exist in every pool's namespace.
imagePullSecrets: []

crds:
  # The CRDs are upgraded with the chart, and kept when it is uninstalled.
  enabled: true

rbac:
  # Lets Kubernetes' view, edit and admin roles read pools and quotas, never write them.
  aggregateToView: true

manager:
  # Labelled pods cannot be created while no manager is ready, so run two.
  replicas: 2
  # Such as --log-level=debug or --usage-interval=30s.
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  # OpenShift assigns user ids itself; the image's own is not root.
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []

webhook:
  # Besides kube-system and the release's namespace. Labelled pods in these get no limiter.
  excludeNamespaces: []

redis:
  image:
    repository: docker.io/library/redis
    tag: "8.8.0"
    pullPolicy: IfNotPresent
  # A Secret in the release's namespace with the key `password`, and for an external Redis optionally
  # `username`, `sentinelUsername`, `sentinelPassword` and `ca.crt`. Without it, the chart's Redis gets a generated password.
  existingSecret: ""
  # When it is full Redis refuses writes; it never evicts spend. Keep it well under the memory limit.
  maxMemory: 640mb
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  persistence:
    # Without a volume, the ledger is lost whenever the pod is replaced.
    enabled: true
    size: 4Gi
    # Defaults to the cluster's default class.
    storageClassName: ""
  # On OpenShift, set the three ids to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  external:
    # Each is host:port, reachable from every pool's namespace. With any set, the chart runs no Redis.
    addresses: []
    # single, sentinel or cluster
    mode: single
    # Required for sentinel.
    masterName: ""
    db: 0
    username: ""
    tls: false
    # The name to expect in Redis's certificate. Defaults to the host.
    tlsServerName: ""

networkPolicy:
  # Admits to Redis only the manager and pods in a pool, and to the manager only its webhook and metrics ports.
  enabled: false
  # NetworkPolicy peers that may scrape the manager; empty admits all. The endpoint also wants a token.
  metricsFrom: []

# Each `labels` goes on the objects, for a Prometheus or Grafana that selects by label.
monitoring:
  # A ServiceMonitor for the manager and a PodMonitor for the limiters. They need the Prometheus operator.
  monitors:
    enabled: false
    interval: 30s
    labels: {}
  # A PrometheusRule.
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
