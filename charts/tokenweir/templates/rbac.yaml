apiVersion: v1
kind: ServiceAccount
{{ include "tokenweir.metadata" (list $ "manager" "tokenweir-manager") }}
{{- /* The ClusterRole and the Role that controller-gen derives from the code, each with its binding. */}}
{{- range .Files.Get "generated/role.yaml" | splitList "---\n" | compact }}
{{- $role := fromYaml . }}
{{- $metadata := include (eq $role.kind "Role" | ternary "tokenweir.metadata" "tokenweir.clusterMetadata") (list $ "manager" "tokenweir-manager") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
{{ $metadata }}
rules:
{{ toYaml $role.rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: tokenweir-manager}
subjects:
- {kind: ServiceAccount, name: tokenweir-manager, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
---
# Read only: whoever can write a quota decides what is spent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tokenweir.clusterMetadata" (list $ "rbac" "tokenweir-view") }}
    {{- if .Values.rbac.aggregateToView }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
- apiGroups: [tokenweir.io]
  resources: [clusterquotas, modelpools, quotatiers, tenantquotas]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tokenweir.clusterMetadata" (list $ "rbac" "tokenweir-metrics-reader") }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
