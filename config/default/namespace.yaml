apiVersion: v1
kind: Namespace
metadata:
  name: tokenweir-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
