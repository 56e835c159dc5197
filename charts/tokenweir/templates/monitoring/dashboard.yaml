{{- with .Values.monitoring.dashboard }}
{{- if .enabled -}}
apiVersion: v1
kind: ConfigMap
{{ include "tokenweir.monitoringMetadata" (list $ "tokenweir-dashboard" .labels) }}
data:
  tokenweir.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
