#!/usr/bin/env bash
# Regenerates everything that follows from the API types and RBAC markers:
# deep-copy methods, CRDs, the manager's roles and docs/api-reference.md.
# Needs controller-gen on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

controller-gen object crd:allowDangerousTypes=true paths=./api/... output:crd:dir=config/crd/bases

# controller-gen will not put numeric bounds on an int-or-string, so they go in
# beside the patterns of Count and ByteSize.
for crd in config/crd/bases/*.yaml; do
  awk '
    function bounds(minimum, maximum) {
      indent = substr($0, 1, index($0, "pattern:") - 1)
      print indent "maximum: " maximum
      print indent "minimum: " minimum
    }
    index($0, "pattern: ^[0-9]{1,15}$|") { bounds("0", "999999999999999") }
    index($0, "pattern: ^[1-9][0-9]{0,8}$|") { bounds("1", "1073741824") }
    { print }
  ' "$crd" >"$crd.tmp"
  mv "$crd.tmp" "$crd"
done

controller-gen rbac:roleName=tokenweir-manager paths=./internal/manager/... output:rbac:dir=config/rbac

go run ./hack/apiref >docs/api-reference.md
