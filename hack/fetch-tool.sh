#!/usr/bin/env bash
# Put one development tool into bin/: from conda-forge where micromamba is installed,
# otherwise through Go or the system's packages.
set -euo pipefail

GOLANGCI_LINT=2.12.2
HELM=4.2.0
KUSTOMIZE=5.8.1
KIND=0.30.0
REDIS=8.8.0
KUBERNETES=1.34.3
SETUP_ENVTEST=0.25.3

tool=${1:?usage: fetch-tool.sh golangci-lint|helm|kustomize|kind|redis-server|envtest}
bin=$(cd "$(dirname "$0")/.." && pwd)/bin
mkdir -p "$bin"

die() { echo "fetch-tool: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }
go_install() { GOBIN=$bin go install "$1"; }

# conda PATH PACKAGE... installs the packages, and links bin/$tool to PATH among their files.
conda() {
  local path=$1; shift
  micromamba create -q -y -p "$bin/.conda/$tool" --override-channels -c conda-forge "$@"
  ln -sfn ".conda/$tool/$path" "$bin/$tool"
}

with_conda() {
  case $tool in
    golangci-lint) conda bin/golangci-lint golangci-lint=$GOLANGCI_LINT ;;
    helm) conda bin/helm kubernetes-helm=$HELM ;;
    kustomize) conda bin/kustomize kustomize=$KUSTOMIZE ;;
    redis-server) conda bin/redis-server redis-server=$REDIS ;;
    envtest) conda bin kubernetes-{server,client}=$KUBERNETES etcd ;;
    *) without_conda ;;
  esac
}

without_conda() {
  local path
  case $tool in
    golangci-lint) go_install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$GOLANGCI_LINT ;;
    helm) go_install helm.sh/helm/v4/cmd/helm@v$HELM ;;
    kustomize) go_install sigs.k8s.io/kustomize/kustomize/v5@v$KUSTOMIZE ;;
    kind) go_install sigs.k8s.io/kind@v$KIND ;;
    redis-server)
      have redis-server || install_redis
      ln -sfn "$(command -v redis-server)" "$bin/$tool"
      ;;
    envtest)
      go_install sigs.k8s.io/controller-runtime/tools/setup-envtest@v$SETUP_ENVTEST
      path=$("$bin/setup-envtest" use "${KUBERNETES%.*}.x" -p path)
      ln -sfn "$path" "$bin/$tool"
      ;;
    *) die "unknown tool '$tool'" ;;
  esac
}

install_redis() {
  if have brew; then
    brew install redis
  elif have apt-get && ((EUID == 0)); then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends redis-server
  else
    die "install redis-server 7 or later from your system's packages, then run this again"
  fi
}

echo "fetching $tool"
if have micromamba; then with_conda; else without_conda; fi
