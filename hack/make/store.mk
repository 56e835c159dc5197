.PHONY: test-valkey bench-store

test-valkey: ## Run the tests of the Redis stores against the valkey-server on PATH
	TOKENWEIR_REDIS_SERVER=valkey-server go test -count=1 ./internal/meter ./internal/ledger ./internal/fleet ./internal/redisconn

bench-store: $(BIN)/redis-server ## Measure what an admission costs one Redis shard, and reading a month's ledger
	go test -run '^$$' -bench Request -benchtime 50000x -count 5 -cpu 1 ./internal/meter
	go test -run '^$$' -bench Month -benchtime 3x ./internal/meter
