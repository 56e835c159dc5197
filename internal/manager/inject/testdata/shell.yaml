# A script on a low port, in a Guaranteed pod that runs as root and has its own hook.
metadata:
  labels: {tokenweir.io/pool: chat}
spec:
  securityContext: {runAsUser: 0}
  containers:
  - name: vllm
    image: ubuntu
    command: [bash, -c]
    args:
    - |
      pip install vllm &&
      exec vllm serve m \
        --host 0.0.0.0 --port 80  # the Service expects 80
    lifecycle: {preStop: {sleep: {seconds: 30}}}
    resources: {limits: {cpu: 8, memory: 32Gi}}
