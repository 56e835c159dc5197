# Replace the two repositories and the image with your own.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: tokenweir
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/tokenweir.git
    targetRevision: main
    path: charts/tokenweir
    helm:
      valuesObject:
        image:
          repository: registry.example.com/tokenweir
  destination:
    server: https://kubernetes.default.svc
    namespace: tokenweir-system
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions:
    - CreateNamespace=true
    - ServerSideApply=true
---
# Pools, tenants and the vLLM workloads, in any order.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: inference
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/inference.git
    targetRevision: main
    path: .
  destination:
    server: https://kubernetes.default.svc
    namespace: inference
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions:
    - CreateNamespace=true
    # An ordinary sync drops a misspelt limit without a word, and an absent limit is no limit.
    - ServerSideApply=true
    # The first sync may come before the CRDs.
    retry:
      limit: 10
      backoff: {duration: 10s, factor: 2, maxDuration: 2m}
