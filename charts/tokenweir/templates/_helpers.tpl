{{/* Names are fixed: the webhook and the CRDs are cluster-wide, so a cluster has one release. */}}

{{/* Takes a component's name. */}}
{{- define "tokenweir.selector" -}}
app.kubernetes.io/name: tokenweir
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ component). No version label, so that an upgrade restarts only what it changes. */}}
{{- define "tokenweir.labels" -}}
{{ include "tokenweir.selector" (index . 1) }}
app.kubernetes.io/managed-by: {{ (index . 0).Release.Service }}
{{- end }}

{{/* Takes (list $ component name). */}}
{{- define "tokenweir.metadata" -}}
metadata:
  name: {{ index . 2 }}
  namespace: {{ (index . 0).Release.Namespace | quote }}
  labels:
    {{- include "tokenweir.labels" . | nindent 4 }}
{{- end }}

{{/* Takes (list $ component name). */}}
{{- define "tokenweir.clusterMetadata" -}}
metadata:
  name: {{ index . 2 }}
  labels:
    {{- include "tokenweir.labels" . | nindent 4 }}
{{- end }}

{{- define "tokenweir.image" -}}
{{- $image := .Values.image -}}
{{- required "image.repository is required: no image is published, so build and push one, as `make deploy IMG=...` does" $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* The start of a pod template. Takes (list $ component); the component also names its values. */}}
{{- define "tokenweir.pod" -}}
{{- $root := index . 0 -}}
{{- $values := index $root.Values (index . 1) -}}
metadata:
  labels:
    {{- include "tokenweir.selector" (index . 1) | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- $fields := dict "securityContext" $values.podSecurityContext "imagePullSecrets" $root.Values.imagePullSecrets }}
  {{- range $field, $value := merge $fields (pick $values "priorityClassName" "nodeSelector" "tolerations") }}
  {{- if $value }}
  {{- toYaml (dict $field $value) | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{- define "tokenweir.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "tokenweir.redisFlags" -}}
{{- $external := .Values.redis.external -}}
{{- $secret := .Values.redis.existingSecret -}}
{{- if $external.addresses -}}
{{- if and (eq $external.mode "single") (gt (len $external.addresses) 1) }}
{{- fail "redis.external.addresses has several entries: set redis.external.mode to sentinel or cluster" }}
{{- end }}
{{- if and (eq $external.mode "cluster") $external.db }}
{{- fail "redis.external.db must be 0 in cluster mode" }}
{{- end -}}
- {{ print "--redis-address=" (join "," $external.addresses) | quote }}
- --redis-mode={{ $external.mode }}
- --redis-db={{ $external.db }}
{{- if eq $external.mode "sentinel" }}
- {{ print "--redis-master-name=" (required "redis.external.masterName is required in sentinel mode" $external.masterName) | quote }}
{{- end }}
{{- with $external.username }}
- {{ print "--redis-username=" . | quote }}
{{- end }}
{{- if $external.tls }}
- --redis-tls
{{- with $external.tlsServerName }}
- {{ print "--redis-tls-server-name=" . | quote }}
{{- end }}
{{- else if $external.tlsServerName }}
{{- fail "redis.external.tlsServerName needs redis.external.tls" }}
{{- end }}
{{- else -}}
{{- if or (ne $external.mode "single") $external.masterName $external.db $external.username $external.tls }}
{{- fail "redis.external is set but redis.external.addresses is empty" }}
{{- end -}}
- --redis-address=tokenweir-redis.{{ .Release.Namespace }}.svc:6379
{{- if not $secret }}
- --redis-secret=tokenweir-redis
- --redis-generate-password
{{- else }}
- --redis-exact-password
{{- end }}
{{- end }}
{{- with $secret }}
- {{ print "--redis-secret=" . | quote }}
{{- end }}
{{- end }}
