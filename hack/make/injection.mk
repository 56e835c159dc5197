.PHONY: manifests bench-webhook

manifests: ## Inject other projects' vLLM manifests, from $TOKENWEIR_DATA/manifests
	go test -tags conformance -count=1 -v ./test/manifests

bench-webhook: ## Time an admission, on an ordinary pod and on one ten times its size
	go test -run '^$$' -bench . -benchmem -count 5 ./internal/manager/webhook
