# Generated from charts/tokenweir by 'make generate'. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tokenweir-manager
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tokenweir
      app.kubernetes.io/component: manager
---
apiVersion: v1
kind: Service
metadata:
  name: tokenweir-metrics
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
spec:
  selector:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
  ports:
  - {name: metrics, port: 8443, targetPort: metrics, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokenweir-manager
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: manager
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: tokenweir
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tokenweir
        app.kubernetes.io/component: manager
    spec:
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: tokenweir-manager
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: tokenweir
            app.kubernetes.io/component: manager
      containers:
      - name: manager
        image: "tokenweir:unset"
        imagePullPolicy: IfNotPresent
        command: [/manager]
        args:
        - --namespace=tokenweir-system
        - --leader-elect
        - --limiter-image=$(LIMITER_IMAGE)
        - --limiter-image-pull-policy=IfNotPresent
        - --webhook-service=tokenweir-webhook
        - --webhook-secret=tokenweir-webhook
        - --webhook-configuration=tokenweir
        - --webhook-port=9443
        - --metrics-bind-address=:8443
        - --health-probe-bind-address=:8081
        - --redis-address=tokenweir-redis.tokenweir-system.svc:6379
        - --redis-secret=tokenweir-redis
        - --redis-generate-password
        env:
        - name: LIMITER_IMAGE
          value: "tokenweir:unset"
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
          limits:
            memory: 1Gi
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
