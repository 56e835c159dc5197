# A paid plan: ten times the free one, and a larger share of a busy pod.
# Its key is whatever you put in the Secret:
#   kubectl create secret generic pro-keys --from-literal=web="$(openssl rand -hex 24)"
apiVersion: tokenweir.io/v1alpha1
kind: TenantQuota
metadata:
  name: pro
  annotations:
    # Makes Argo CD reject a misspelt field instead of dropping it.
    argocd.argoproj.io/sync-options: ServerSideApply=true
spec:
  keys:
  - name: web
    secretRef: {name: pro-keys, key: web}
  limits:
    requestsPerMinute: 200
    tokensPerMinute: 400k
    concurrency: 20
    usdPerDay: 10
    gpuSecondsPerDay: 6000
  weight: 4
