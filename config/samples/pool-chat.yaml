# Pods join this pool with the label  tokenweir.io/pool: chat
apiVersion: tokenweir.io/v1alpha1
kind: ModelPool
metadata:
  name: chat
  annotations:
    # Makes Argo CD reject a misspelt field instead of dropping it.
    argocd.argoproj.io/sync-options: ServerSideApply=true
spec:
  pricing:
    inputPerMillion: 0.60
    cachedInputPerMillion: 0.06
    outputPerMillion: 2.40
