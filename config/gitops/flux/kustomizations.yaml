# Both read the repository that Flux was bootstrapped from. The first folder holds tokenweir.yaml.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: tokenweir
  namespace: flux-system
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./infrastructure/tokenweir
  prune: true
  wait: true
---
# Pools, tenants and the vLLM workloads, in any order.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: inference
  namespace: flux-system
spec:
  interval: 10m
  dependsOn:
  - name: tokenweir
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps/inference
  targetNamespace: inference
  prune: true
  # Ready only once every ready pod enforces this revision's quotas. Allow for loading a model.
  wait: true
  timeout: 20m
