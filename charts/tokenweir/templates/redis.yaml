{{- $redis := .Values.redis }}
{{- if not $redis.external.addresses }}
{{- if not $redis.existingSecret }}
# The manager generates the password, so that the chart renders the same every time.
apiVersion: v1
kind: Secret
{{ include "tokenweir.metadata" (list $ "redis" "tokenweir-redis") }}
---
{{- end }}
apiVersion: v1
kind: Service
{{ include "tokenweir.metadata" (list $ "redis" "tokenweir-redis") }}
spec:
  selector:
    {{- include "tokenweir.selector" "redis" | nindent 4 }}
  ports:
  - {name: redis, port: 6379, targetPort: redis, protocol: TCP}
---
apiVersion: apps/v1
kind: StatefulSet
{{ include "tokenweir.metadata" (list $ "redis" "tokenweir-redis") }}
spec:
  serviceName: tokenweir-redis
  replicas: 1
  # In order, a pod that never became ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "tokenweir.selector" "redis" | nindent 6 }}
  template:
    {{- include "tokenweir.pod" (list $ "redis") | nindent 4 }}
      automountServiceAccountToken: false
      containers:
      - name: redis
        image: {{ print $redis.image.repository ":" $redis.image.tag | quote }}
        imagePullPolicy: {{ $redis.image.pullPolicy }}
        command: [redis-server]
        args:
        - --requirepass
        - $(REDIS_PASSWORD)
        - --dir
        - /data
        - --appendonly
        - "yes"
        - --appendfsync
        - everysec
        - --save
        - ""
        - --maxmemory
        - {{ $redis.maxMemory }}
        - --maxmemory-policy
        - noeviction
        env:
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef: {name: {{ $redis.existingSecret | default "tokenweir-redis" | quote }}, key: password}
        ports:
        - {name: redis, containerPort: 6379, protocol: TCP}
        readinessProbe:
          tcpSocket: {port: redis}
          periodSeconds: 2
        volumeMounts:
        - {name: data, mountPath: /data}
        resources:
          {{- toYaml $redis.resources | nindent 10 }}
        {{- include "tokenweir.containerSecurity" . | nindent 8 }}
  {{- if not $redis.persistence.enabled }}
      volumes:
      - {name: data, emptyDir: {}}
  {{- else }}
  # The list is atomic, so the server's defaults are spelt out; otherwise every apply would differ.
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      volumeMode: Filesystem
      {{- with $redis.persistence.storageClassName }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ $redis.persistence.size }}}
  {{- end }}
{{- end }}
