# Replace the repository and the image with your own.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: tokenweir
  namespace: flux-system
spec:
  interval: 10m
  url: https://git.example.com/platform/tokenweir.git
  ref:
    branch: main
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: tokenweir
  namespace: flux-system
spec:
  interval: 10m
  releaseName: tokenweir
  targetNamespace: tokenweir-system
  chart:
    spec:
      chart: charts/tokenweir
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: tokenweir}
  install:
    createNamespace: true
  driftDetection:
    mode: enabled
  values:
    image:
      repository: registry.example.com/tokenweir
