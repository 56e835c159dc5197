# The chart's defaults, for kustomize. No image is published: build one, and name it in an overlay.
#
#   images:
#   - {name: tokenweir, newName: registry.example.com/tokenweir, newTag: 0.1.0}
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- ../crd
- rbac.yaml
- redis.yaml
- manager.yaml
- webhook.yaml
configurations:
- limiter-image.yaml
