NAMESPACE ?= tokenweir-system
ARCH ?= amd64
PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64 windows/amd64

.PHONY: image-programs deploy dist

image-programs:
	GOOS=linux GOARCH=$(ARCH) $(GO_BUILD) -o bin/linux-$(ARCH)/ ./cmd/manager ./cmd/limiter

BUILD_IMAGE = go run ./hack/image --arch $(ARCH)
IMAGE_PROGRAMS = bin/linux-$(ARCH)/manager bin/linux-$(ARCH)/limiter

ifneq ($(filter deploy,$(MAKECMDGOALS)),)
ifeq ($(IMG),)
$(error Name the image to push, as in: make deploy IMG=registry.example.com/tokenweir:0.1.0)
endif
endif

# Installing by digest makes the pods roll when the same tag is pushed again.
deploy: image-programs $(BIN)/helm ## Build the image, push it to IMG and install the chart in the current context (ARCH, NAMESPACE, HELM_ARGS)
	pushed=$$($(BUILD_IMAGE) --name '$(IMG)' --push $(IMAGE_PROGRAMS)); \
	helm upgrade --install tokenweir charts/tokenweir --namespace $(NAMESPACE) --create-namespace --wait \
	  --reset-then-reuse-values --set-string "image.repository=$${pushed%@*},image.digest=$${pushed#*@}" $(HELM_ARGS)

dist: IMG ?= tokenweir:$(VERSION)
dist: image-programs $(BIN)/helm $(BIN)/kustomize ## Write the chart, an install YAML, an image archive and the CLI to dist/ (IMG, ARCH, PLATFORMS)
	rm -rf dist && mkdir dist
	helm package charts/tokenweir --version $(VERSION) --app-version $(VERSION) --destination dist
	hack/install-yaml.sh '$(IMG)' >dist/install.yaml
	$(BUILD_IMAGE) --name '$(IMG)' --archive dist/tokenweir-image-$(VERSION)-linux-$(ARCH).tar $(IMAGE_PROGRAMS)
	for platform in $(PLATFORMS); do ( \
	  export GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
	  $(GO_BUILD) -o dist/tokenweir-$(VERSION)-$$GOOS-$$GOARCH$$(go env GOEXE) ./cmd/tokenweir \
	) done
	cd dist && shasum -a 256 -- * >SHA256SUMS
