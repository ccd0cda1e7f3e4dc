version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - lll
  settings:
    lll:
      line-length: 120
      tab-width: 4
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
