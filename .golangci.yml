version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    lll:
      line-length: 120
      tab-width: 4
    gocritic:
      enabled-checks: [initClause]
  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [revive]
        text: QPs should be .*QPS # queue pairs, not queries a second
      - linters: [revive, staticcheck]
        path: _test\.go
        text: dot.imports # of fabrictest
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
