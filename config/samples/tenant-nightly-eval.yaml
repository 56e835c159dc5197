# A batch job: a high rate and a hard budget. It yields to people, and waits its turn.
# Its key is whatever you put in the Secret:
#   kubectl create secret generic nightly-eval-keys --from-literal=job="$(openssl rand -hex 24)"
apiVersion: tokenweir.io/v1alpha1
kind: TenantQuota
metadata:
  name: nightly-eval
  annotations:
    # Makes Argo CD reject a misspelt field instead of dropping it.
    argocd.argoproj.io/sync-options: ServerSideApply=true
spec:
  keys:
  - name: job
    secretRef: {name: nightly-eval-keys, key: job}
  limits:
    requestsPerMinute: 6k
    tokensPerMinute: 10M
    concurrency: 128
    usdPerDay: 25
    usdPerMonth: 500
  pools:
  - name: chat
  priority: Batch
  maxWait: 5m
