.PHONY: bench

bench: export PEER_PREFIX ?= $(BIN)/litellm
bench: $(BIN)/redis-server ## Measure the limiter beside nginx and LiteLLM (RUN=pattern; needs Linux, two cores, nginx and micromamba)
	$(GO_BUILD) -o bin/ ./cmd/limiter
	go test -tags bench -c -o bin/bench.test ./test/bench
	cd test/bench && taskset -c 1 $(BIN)/bench.test -test.v -test.timeout 60m -test.run '$(RUN)' $(ARGS)
