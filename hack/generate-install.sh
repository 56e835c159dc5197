#!/usr/bin/env bash
# Copy the generated CRDs and RBAC rules into the chart, then render the chart into
# config/default, so that Helm and kustomize install the same objects.
set -euo pipefail
cd "$(dirname "$0")/.."

chart=charts/tokenweir
rm -rf $chart/generated
mkdir -p $chart/generated/crds
cp config/crd/bases/*.yaml $chart/generated/crds
cp config/rbac/role.yaml $chart/generated

for part in manager rbac redis webhook; do
  {
    echo "# Generated from $chart by 'make generate'. Do not edit."
    helm template tokenweir $chart --namespace tokenweir-system --kube-version 1.34.0 \
      --set image.repository=tokenweir,image.tag=unset --show-only templates/$part.yaml |
      grep -vE '^# Source:|^ *app.kubernetes.io/managed-by:|^ *$'
  } >config/default/$part.yaml
done
