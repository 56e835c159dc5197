# Generated from charts/tokenweir by 'make generate'. Do not edit.
---
# The manager generates the password, so that the chart renders the same every time.
apiVersion: v1
kind: Secret
metadata:
  name: tokenweir-redis
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: redis
---
apiVersion: v1
kind: Service
metadata:
  name: tokenweir-redis
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: redis
spec:
  selector:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: redis
  ports:
  - {name: redis, port: 6379, targetPort: redis, protocol: TCP}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tokenweir-redis
  namespace: "tokenweir-system"
  labels:
    app.kubernetes.io/name: tokenweir
    app.kubernetes.io/component: redis
spec:
  serviceName: tokenweir-redis
  replicas: 1
  # In order, a pod that never became ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tokenweir
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tokenweir
        app.kubernetes.io/component: redis
    spec:
      securityContext:
        fsGroup: 999
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      automountServiceAccountToken: false
      containers:
      - name: redis
        image: "docker.io/library/redis:8.8.0"
        imagePullPolicy: IfNotPresent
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
        - 640mb
        - --maxmemory-policy
        - noeviction
        env:
        - name: REDIS_PASSWORD
          valueFrom:
            secretKeyRef: {name: "tokenweir-redis", key: password}
        ports:
        - {name: redis, containerPort: 6379, protocol: TCP}
        readinessProbe:
          tcpSocket: {port: redis}
          periodSeconds: 2
        volumeMounts:
        - {name: data, mountPath: /data}
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 50m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
  # The list is atomic, so the server's defaults are spelt out; otherwise every apply would differ.
  volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      volumeMode: Filesystem
      resources:
        requests: {storage: 4Gi}
