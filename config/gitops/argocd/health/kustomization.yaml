# Adds the health check to argocd-cm. List this folder under `components` in the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: argocd-cm
  behavior: merge
  options:
    disableNameSuffixHash: true
  files:
  - resource.customizations.health.tokenweir.io_ModelPool=health.lua
  - resource.customizations.health.tokenweir.io_TenantQuota=health.lua
  - resource.customizations.health.tokenweir.io_QuotaTier=health.lua
  - resource.customizations.health.tokenweir.io_ClusterQuota=health.lua
