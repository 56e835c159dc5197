apiVersion: v1
kind: Service
{{ include "tokenweir.metadata" (list $ "webhook" "tokenweir-webhook") }}
spec:
  selector:
    {{- include "tokenweir.selector" "manager" | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
---
# The manager fills this Secret and the webhook's caBundle. Both are left out, so a sync never reverts them.
apiVersion: v1
kind: Secret
{{ include "tokenweir.metadata" (list $ "webhook" "tokenweir-webhook") }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "tokenweir.clusterMetadata" (list $ "webhook" "tokenweir") }}
webhooks:
- name: inject.tokenweir.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  # A labelled pod that started without its limiter would be unmetered.
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 10
  clientConfig:
    service:
      name: tokenweir-webhook
      namespace: {{ .Release.Namespace | quote }}
      path: /inject
      port: 443
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
    scope: Namespaced
  objectSelector:
    matchExpressions:
    - {key: tokenweir.io/pool, operator: Exists}
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" .Release.Namespace) .Values.webhook.excludeNamespaces | uniq | toJson }}
