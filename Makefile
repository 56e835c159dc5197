SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

BIN := $(CURDIR)/bin
export PATH := $(BIN):$(PATH)
export KUBEBUILDER_ASSETS ?= $(BIN)/envtest
# The linter's cache holds absolute paths, so one shared between checkouts gives false findings.
export GOLANGCI_LINT_CACHE := $(BIN)/.lint-cache
# Everything but the race detector is built one way, the way that is shipped, so the
# Kubernetes libraries are compiled twice in all.
export CGO_ENABLED := 0
# Property tests try the same cases on every run; set another seed to explore.
export RAPID_SEED ?= 20270102

VERSION ?= $(shell sed -n 's/^version: //p' charts/tokenweir/Chart.yaml)
GO_BUILD = go build -ldflags '-s -w -X main.version=$(VERSION)'
TAGS := e2e,conformance,chaos,bench
GENERATED := api charts config docs

.PHONY: help build demo generate verify lint test clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build manager, limiter and tokenweir into bin/
	$(GO_BUILD) -o bin/ ./cmd/...

demo: ## Run the demo; needs only Go (ARGS are passed on)
	go run ./cmd/tokenweir demo $(ARGS)

generate: $(BIN)/controller-gen $(BIN)/helm ## Regenerate code, CRDs, RBAC and config/default
	hack/generate-api.sh
	hack/generate-install.sh

verify: ## Fail if go.mod or a generated file is out of date
	go mod tidy -diff
	@sums() { find $(GENERATED) -type f -exec cksum {} + | sort -k3; }; \
	before=$$(sums); $(MAKE) --no-print-directory generate; \
	diff <(echo "$$before") <(sums) || { echo "These files were out of date and have been regenerated." >&2; exit 1; }

lint: $(BIN)/golangci-lint ## Run go vet and golangci-lint, on the tagged suites too
	go vet -tags $(TAGS) ./...
	golangci-lint run --build-tags $(TAGS) ./...

PACKAGES ?= ./...
test: $(addprefix $(BIN)/,redis-server helm kustomize envtest) ## Run the unit, envtest and Redis tests under the race detector (PACKAGES, ARGS)
	CGO_ENABLED=1 go test -race -vet=off -timeout 30m $(ARGS) $(PACKAGES)

clean: ## Delete bin/ and dist/
	rm -rf bin dist

$(BIN)/controller-gen: hack/tools/go.mod
	go -C hack/tools build -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen

$(addprefix $(BIN)/,golangci-lint helm kustomize kind redis-server envtest):
	hack/fetch-tool.sh $(@F)

include $(sort $(wildcard hack/make/*.mk))
