.PHONY: bench-scale test-oldest-kubernetes

bench-scale: $(BIN)/redis-server $(BIN)/envtest ## Measure the manager and limiter with 1,000 and 10,000 tenants (about 25 minutes)
	go test -tags bench -count=1 -timeout 60m -v $(ARGS) ./test/scale

OLDEST_KUBERNETES := 1.29
OLDEST_ASSETS ?= $(BIN)/.conda/kubernetes-$(OLDEST_KUBERNETES)/bin

test-oldest-kubernetes: $(BIN)/redis-server $(OLDEST_ASSETS) ## Run the schema and manager tests on the oldest supported API server (needs micromamba, or OLDEST_ASSETS)
	KUBEBUILDER_ASSETS=$(OLDEST_ASSETS) go test -count=1 ./config/crd ./internal/manager

$(OLDEST_ASSETS):
	micromamba create -q -y -p $(@D) --override-channels -c conda-forge kubernetes-server=$(OLDEST_KUBERNETES) etcd
