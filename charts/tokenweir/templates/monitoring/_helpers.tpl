{{/* Takes (list $ name labels). The labels are those by which Prometheus or Grafana selects the object. */}}
{{- define "tokenweir.monitoringMetadata" -}}
{{ include "tokenweir.metadata" (list (index . 0) "monitoring" (index . 1)) }}
{{- with index . 2 }}
{{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}
