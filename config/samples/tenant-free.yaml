# A free plan, on every pool in the namespace.
# Its key is whatever you put in the Secret:
#   kubectl create secret generic free-keys --from-literal=web="$(openssl rand -hex 24)"
apiVersion: tokenweir.io/v1alpha1
kind: TenantQuota
metadata:
  name: free
  annotations:
    # Makes Argo CD reject a misspelt field instead of dropping it.
    argocd.argoproj.io/sync-options: ServerSideApply=true
spec:
  keys:
  - name: web
    secretRef: {name: free-keys, key: web}
  limits:
    requestsPerMinute: 20
    tokensPerMinute: 40k
    concurrency: 2
    usdPerDay: 1
    gpuSecondsPerDay: 600
