apiVersion: apps/v1
kind: Deployment
{{ include "tokenweir.metadata" (list $ "manager" "tokenweir-manager") }}
spec:
  replicas: {{ .Values.manager.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "tokenweir.selector" "manager" | nindent 6 }}
  template:
    {{- include "tokenweir.pod" (list $ "manager") | nindent 4 }}
      serviceAccountName: tokenweir-manager
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "tokenweir.selector" "manager" | nindent 12 }}
      containers:
      - name: manager
        image: {{ include "tokenweir.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [/manager]
        args:
        - --namespace={{ .Release.Namespace }}
        - --leader-elect
        - --limiter-image=$(LIMITER_IMAGE)
        - --limiter-image-pull-policy={{ .Values.image.pullPolicy }}
        {{- $pullSecrets := list }}
        {{- range .Values.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets .name }}{{ end }}
        {{- with $pullSecrets }}
        - {{ print "--limiter-image-pull-secrets=" (join "," .) | quote }}
        {{- end }}
        - --webhook-service=tokenweir-webhook
        - --webhook-secret=tokenweir-webhook
        - --webhook-configuration=tokenweir
        - --webhook-port=9443
        - --metrics-bind-address=:8443
        - --health-probe-bind-address=:8081
        {{- include "tokenweir.redisFlags" . | nindent 8 }}
        {{- range .Values.manager.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        {{- /* A variable, because kustomize can set an image there but not inside a flag. */}}
        - name: LIMITER_IMAGE
          value: {{ include "tokenweir.image" . | quote }}
        ports:
        - {name: webhook, containerPort: 9443, protocol: TCP}
        - {name: metrics, containerPort: 8443, protocol: TCP}
        - {name: health, containerPort: 8081, protocol: TCP}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.manager.resources | nindent 10 }}
        {{- include "tokenweir.containerSecurity" . | nindent 8 }}
---
apiVersion: v1
kind: Service
{{ include "tokenweir.metadata" (list $ "manager" "tokenweir-metrics") }}
spec:
  selector:
    {{- include "tokenweir.selector" "manager" | nindent 4 }}
  ports:
  - {name: metrics, port: 8443, targetPort: metrics, protocol: TCP}
{{- if gt (int .Values.manager.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tokenweir.metadata" (list $ "manager" "tokenweir-manager") }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tokenweir.selector" "manager" | nindent 6 }}
{{- end }}
