version: "2"
run:
  timeout: 20m
  build-tags: [e2e, conformance, chaos, bench]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests close bodies in their helpers, where the linter cannot follow.
      - path: (_test\.go|internal/testkit/)
        linters: [bodyclose, unparam]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
