# Pods join this pool with the label  tokenweir.io/pool: embeddings
apiVersion: tokenweir.io/v1alpha1
kind: ModelPool
metadata:
  name: embeddings
  annotations:
    # Makes Argo CD reject a misspelt field instead of dropping it.
    argocd.argoproj.io/sync-options: ServerSideApply=true
spec:
  pricing:
    inputPerMillion: 0.02
  queue:
    maxWait: 2s
