.PHONY: conformance accounting fuzz

conformance: export VLLM_PREFIX ?= $(BIN)/vllm
conformance: $(BIN)/redis-server ## Check charges against real vLLM on a CPU (RUN=pattern, TOKENWEIR_DATA=folder)
	go test -tags conformance -count=1 -timeout 60m -v -run '$(RUN)' ./test/conformance

accounting: $(BIN)/redis-server ## Let 200 clients spend one budget, with 20 seeds
	go test -count=1 -timeout 30m -v -run TestACrowd ./test/accounting -seeds 20

FUZZTIME ?= 5m
fuzz: ## Fuzz the request and reply readers, for FUZZTIME each
	for target in FuzzParseRequest FuzzAudioForm FuzzReply; do \
		go test -run '^$$' -fuzz $$target -fuzztime $(FUZZTIME) -fuzzminimizetime 2s ./internal/limiter/llmapi; \
	done
	go test -run '^$$' -fuzz FuzzReplyAgrees -fuzztime $(FUZZTIME) ./internal/limiter/engine
