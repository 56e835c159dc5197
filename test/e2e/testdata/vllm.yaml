# An ordinary vLLM Deployment, which knows nothing of tokenweir.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 2
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      containers:
      - name: vllm
        image: vllm:IMAGE_TAG
        command: [vllm, serve, tiny]
        args: [--host, 0.0.0.0, --port, "8000", --max-model-len, "131072", --max-num-seqs, "16", MORE_FLAGS]
        ports:
        - {name: http, containerPort: 8000}
        resources:
          limits: {nvidia.com/gpu: 1}
        startupProbe:
          tcpSocket: {port: http}
          periodSeconds: 1
          timeoutSeconds: 10
          failureThreshold: 120
        readinessProbe:
          httpGet: {path: /health, port: http}
          periodSeconds: 2
          timeoutSeconds: 10
        livenessProbe:
          httpGet: {path: /health, port: 8000}
          periodSeconds: 5
          timeoutSeconds: 10
