{{- with .Values.monitoring.monitors }}
{{- if .enabled -}}
# The manager's endpoint has a self-signed certificate, so it is shown a token that can read metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
{{ include "tokenweir.metadata" (list $ "monitoring" "tokenweir-scraper") }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{ include "tokenweir.metadata" (list $ "monitoring" "tokenweir-scraper") }}
  annotations:
    kubernetes.io/service-account.name: tokenweir-scraper
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "tokenweir.clusterMetadata" (list $ "monitoring" "tokenweir-scraper") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tokenweir-metrics-reader}
subjects:
- {kind: ServiceAccount, name: tokenweir-scraper, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tokenweir.monitoringMetadata" (list $ "tokenweir-manager" .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "tokenweir.selector" "manager" | nindent 6 }}
  endpoints:
  - port: metrics
    scheme: https
    interval: {{ .interval }}
    tlsConfig:
      insecureSkipVerify: true
    authorization:
      type: Bearer
      credentials: {name: tokenweir-scraper, key: token}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "tokenweir.monitoringMetadata" (list $ "tokenweir-limiters" .labels) }}
spec:
  namespaceSelector:
    any: true
  selector:
    matchExpressions:
    - {key: tokenweir.io/pool, operator: Exists}
  podMetricsEndpoints:
  - port: tokenweir-admin
    interval: {{ .interval }}
    # Gives each limiter's series the same pool label as the manager's.
    relabelings:
    - action: replace
      sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_label_tokenweir_io_pool]
      separator: /
      targetLabel: pool
{{- end }}
{{- end }}
