{{- /* Helm never upgrades what is in crds/, so they are templates. */}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "generated/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := merge $crd.metadata (dict "annotations" $keep) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
