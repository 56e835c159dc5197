{{- with .Values.monitoring.alerts }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tokenweir.monitoringMetadata" (list $ "tokenweir" .labels) }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- end }}
