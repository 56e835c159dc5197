.PHONY: monitoring

monitoring: $(addprefix $(BIN)/,helm redis-server envtest) ## Run the dashboard and alerts in a real Prometheus, against a loaded system
	@command -v prometheus promtool >/dev/null || { echo "Install Prometheus first, as in: apt-get install prometheus" >&2; exit 1; }
	go test -tags e2e -vet=off -count=1 -v ./test/monitoring
