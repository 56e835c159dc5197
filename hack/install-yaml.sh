#!/usr/bin/env bash
# Print config/default as one YAML stream, with IMAGE as the manager's and the limiter's image.
set -euo pipefail

image=${1:?usage: install-yaml.sh IMAGE}
overlay=$(mktemp -d)
trap 'rm -r "$overlay"' EXIT

cp -R "$(dirname "$0")/../config" "$overlay"
cd "$overlay"
kustomize create --resources config/default
kustomize edit set image "tokenweir=$image"
kustomize build
