.PHONY: bench-overload

bench-overload: export VLLM_PREFIX ?= $(BIN)/vllm
bench-overload: export OVERLOAD_OUT = $(BIN)/overload
bench-overload: ## Flood the simulator and real vLLM; plots go to bin/overload (RUN=pattern, TOKENWEIR_DATA=folder)
	mkdir -p $(OVERLOAD_OUT)
	go test -tags bench -count=1 -timeout 90m -v -run '$(RUN)' ./test/overload
