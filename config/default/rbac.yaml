# Generated from charts/tokenweir by 'make generate'. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tokenweir-manager
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tokenweir-manager
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
rules:
- nonResourceURLs:
  - /.well-known/openid-configuration
  - /openid/v1/jwks
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - tokenweir
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - update
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - tokenweir.io
  resources:
  - clusterquotas
  - quotatiers
  - tenantquotas
  verbs:
  - list
  - watch
- apiGroups:
  - tokenweir.io
  resources:
  - clusterquotas/status
  - modelpools/finalizers
  - modelpools/status
  - quotatiers/status
  - tenantquotas/status
  verbs:
  - update
- apiGroups:
  - tokenweir.io
  resources:
  - modelpools
  verbs:
  - list
  - patch
  - watch
---
# Read only: whoever can write a quota decides what is spent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tokenweir-view
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: rbac
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [tokenweir.io]
  resources: [clusterquotas, modelpools, quotatiers, tenantquotas]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tokenweir-metrics-reader
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: rbac
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tokenweir-manager
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tokenweir-manager}
subjects:
- {kind: ServiceAccount, name: tokenweir-manager, namespace: "tokenweir-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tokenweir-manager
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - tokenweir-webhook
  resources:
  - secrets
  verbs:
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tokenweir-manager
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tokenweir-manager}
subjects:
- {kind: ServiceAccount, name: tokenweir-manager, namespace: "tokenweir-system"}
