# Generated from charts/tokenweir by 'make generate'. Do not edit.
---
# The manager fills this Secret and the webhook's caBundle. Both are left out, so a sync never reverts them.
apiVersion: v1
kind: Secret
metadata:
  name: tokenweir-webhook
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: webhook
---
apiVersion: v1
kind: Service
metadata:
  name: tokenweir-webhook
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
  ports:
  - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tokenweir
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: webhook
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
      namespace: "tokenweir-system"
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
      values: ["kube-system","tokenweir-system"]
