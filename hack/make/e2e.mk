.PHONY: e2e

e2e: $(addprefix $(BIN)/,helm kustomize redis-server) ## Run real pods on a throwaway cluster (RUN=pattern, KEEP=1, CLUSTER=kind)
	$(GO_BUILD) -o bin/e2e/ ./cmd/... ./hack/image
	$(GO_BUILD) -o bin/e2e/vllm ./internal/simengine/cmd
	go test -tags e2e -vet=off -c -o bin/e2e/e2e.test ./test/e2e
	hack/e2e.sh
	go test -tags e2e -vet=off -count=1 -timeout 30m -run '$(RUN)' ./test/e2e/goinstall
