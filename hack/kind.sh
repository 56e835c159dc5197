#!/usr/bin/env bash
# cluster.sh's commands on a kind cluster, for Linux machines that run Docker.
# The checkout is mounted into the node at its own path, so `exec` can run what was built in bin/.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
name=tokenweir-e2e
# kind would otherwise switch the user's current context.
export KUBECONFIG=$root/bin/kind.kubeconfig

provide() {
  docker pull -q "$2"
  docker tag "$2" "$1"
  docker save --platform "linux/$(go env GOARCH)" "$1" | "$0" load /dev/stdin
}

case ${1:-} in
  up)
    make -C "$root" "$root/bin/kind"
    kind create cluster --name $name --wait 3m --config - <<END
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
- role: control-plane
  extraMounts: [{hostPath: "$root", containerPath: "$root", readOnly: true}]
END
    provide busybox:local busybox:1.37
    provide redis:local redis:8.8.0
    ;;
  running) kind get clusters 2>/dev/null | grep -qx $name ;;
  load) docker exec -i $name-control-plane ctr -n k8s.io images import - <"${2:?usage: load ARCHIVE}" >/dev/null ;;
  exec)
    shift
    docker exec -i -w "$PWD" -e KUBECONFIG=/etc/kubernetes/admin.conf $name-control-plane "$@"
    ;;
  down) kind delete cluster --name $name ;;
  *) echo "usage: kind.sh up|running|load ARCHIVE|exec CMD...|down" >&2; exit 2 ;;
esac
