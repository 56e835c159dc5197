.PHONY: chaos

chaos: $(BIN)/redis-server ## Break Redis and limiters under load, flood a limiter, and soak (about 35 minutes; RUN=pattern)
	go test -tags chaos -count=1 -parallel 1 -timeout 60m -v -run '$(RUN)' ./test/chaos
