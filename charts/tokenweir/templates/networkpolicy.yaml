{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tokenweir.metadata" (list $ "manager" "tokenweir-manager") }}
spec:
  podSelector:
    matchLabels:
      {{- include "tokenweir.selector" "manager" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  # The API server calls from addresses that no selector can name.
  - ports: [{port: webhook, protocol: TCP}]
  - ports: [{port: metrics, protocol: TCP}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from:
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- if not .Values.redis.external.addresses }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "tokenweir.metadata" (list $ "redis" "tokenweir-redis") }}
spec:
  podSelector:
    matchLabels:
      {{- include "tokenweir.selector" "redis" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: redis, protocol: TCP}]
    from:
    - podSelector:
        matchLabels:
          {{- include "tokenweir.selector" "manager" | nindent 10 }}
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
        - {key: tokenweir.io/pool, operator: Exists}
{{- end }}
{{- end }}
