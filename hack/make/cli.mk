.PHONY: bench-cli

bench-cli: $(addprefix $(BIN)/,redis-server envtest) ## Time the command line with 1,000 and 10,000 tenants (RUN=pattern)
	$(GO_BUILD) -o bin/ ./cmd/tokenweir
	go test -tags bench -vet=off -count=1 -timeout 30m -v -run '$(RUN)' ./test/cli
