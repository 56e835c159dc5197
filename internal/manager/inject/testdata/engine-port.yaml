# A hidden command that its author has bound to loopback.
metadata:
  labels: {tokenweir.io/pool: chat}
  annotations:
    tokenweir.io/engine-port: "8001"
    tokenweir.io/limiter-cpu: 250m
    tokenweir.io/limiter-memory: 1Gi
spec:
  terminationGracePeriodSeconds: 600
  containers:
  - {name: logs, image: logs}
  - name: server
    image: ours
    command: [/start.sh]
    envFrom: [{secretRef: {name: settings}}]
    startupProbe: {httpGet: {path: /health, port: 8001}}
    resources: {limits: {google.com/tpu: 4}}
