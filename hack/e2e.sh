#!/usr/bin/env bash
# Run test/e2e on the node of a throwaway cluster. `make e2e` builds the programs first.
#
#   CLUSTER  cluster or kind: the script in hack/ that provides it
#   RUN      a pattern naming the tests to run
#   KEEP     when set, leave the cluster up; the next run reuses it
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $EUID == 0 && -d /sys/fs/cgroup/memory ]] && command -v micromamba >/dev/null; then
  : "${CLUSTER:=cluster}"
fi
cluster=hack/${CLUSTER:-kind}.sh
work=$PWD/bin/e2e

# A tag that follows the content makes a kept cluster roll to a new build.
tag=e2e-$(cat "$work"/{manager,limiter,vllm} | cksum | cut -d' ' -f1)
"$work/image" --name "tokenweir:$tag" --name "tokenweir:$tag-next" --archive "$work/tokenweir.tar" "$work"/{manager,limiter}
"$work/image" --name "vllm:$tag" --archive "$work/vllm.tar" "$work/vllm"
rm -f "$work"/*.tgz
helm package charts/tokenweir --destination "$work" >/dev/null
hack/install-yaml.sh "tokenweir:$tag" >"$work/install.yaml"

[[ -n ${KEEP:-} ]] || trap '"$cluster" down' EXIT
"$cluster" running || "$cluster" up
"$cluster" load "$work/tokenweir.tar"
"$cluster" load "$work/vllm.tar"

"$cluster" exec "$work/e2e.test" -test.v -test.timeout=40m -test.parallel=3 -test.run="${RUN:-}" \
  -built="$work" -helm="$PWD/bin/helm" -image-tag="$tag"
