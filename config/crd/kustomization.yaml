apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/tokenweir.io_clusterquotas.yaml
- bases/tokenweir.io_modelpools.yaml
- bases/tokenweir.io_quotatiers.yaml
- bases/tokenweir.io_tenantquotas.yaml
