# An ordinary pod, with fields that no build knows.
metadata:
  labels: {tokenweir.io/pool: chat}
spec:
  inventedPodField: {kept: true}
  terminationGracePeriodSeconds: 30
  initContainers:
  - {name: fetch, image: fetch, inventedInitField: kept}
  containers:
  - name: vllm
    image: vllm/vllm-openai
    inventedContainerField: kept
    args: [--model, m, --max-num-seqs, "64"]
    env:
    - {name: VLLM_API_KEY, valueFrom: {secretKeyRef: {name: vllm, key: key}}}
    ports: [{name: http, containerPort: 8000}]
    readinessProbe: {httpGet: {path: /health, port: http}}
    livenessProbe: {tcpSocket: {port: http}, periodSeconds: 20, inventedProbeField: kept}
    lifecycle: {postStart: {sleep: {seconds: 1}}}
    resources: {limits: {nvidia.com/gpu: 2}}
  volumes:
  - {name: cache, inventedVolumeKind: {}}
