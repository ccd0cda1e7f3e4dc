version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
