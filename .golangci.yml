version: "2"

run:
  relative-path-mode: cfg

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/tidemark-pool/tidemark

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets:
      - std-error-handling
    rules:
      # A test's helper may be general although today's callers agree.
      - path: _test\.go
        linters: [unparam]
      # Examples read as a user's main would: log.Fatal after a defer.
      - path: example.*_test\.go
        text: exitAfterDefer

  settings:
    govet:
      enable:
        - nilness
        - unusedwrite
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration

    # What each shipped package may import, tests aside. A trailing $ means that
    # package alone.
    depguard:
      rules:
        ring-and-breaker:
          list-mode: strict
          files: ["${base-path}/ring/*.go", "${base-path}/breaker/*.go", "!$test"]
          allow:
            - $gostd
        notify:
          list-mode: strict
          files: ["${base-path}/internal/notify/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/ring$
        wm:
          list-mode: strict
          files: ["${base-path}/wm/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/breaker$
            - github.com/tidemark-pool/tidemark/internal/notify$
            - go.uber.org/atomic$
        pool:
          list-mode: strict
          files: ["${base-path}/pool/*.go", "${base-path}/pool/internal/**", "!$test"]
          allow:
            - $gostd
            - github.com/puzpuzpuz/xsync/v3$
            - github.com/tidemark-pool/tidemark/breaker$
            - github.com/tidemark-pool/tidemark/internal/notify$
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/
            - github.com/tidemark-pool/tidemark/ring$
            - github.com/tidemark-pool/tidemark/wm$
            - go.uber.org/atomic$
            - golang.org/x/sys/
        pgxpool:
          list-mode: strict
          files: ["${base-path}/pool/pgxpool/**", "!$test"]
          allow:
            - $gostd
            - github.com/jackc/pgx/v5$
            - github.com/jackc/pgx/v5/pgconn
            - github.com/jackc/pgx/v5/pgproto3$
            - github.com/jackc/pgx/v5/pgtype$
            - github.com/jackc/pgx/v5/stdlib$
            # For the types and errors shared with upstream, never to pool.
            - github.com/jackc/pgx/v5/pgxpool$
            - github.com/jackc/puddle/v2$
            - github.com/tidemark-pool/tidemark/pool/pgxpool/internal/
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/
            - github.com/tidemark-pool/tidemark/wm$
            - go.uber.org/atomic$
        sqlpool:
          list-mode: strict
          files: ["${base-path}/pool/sqlpool/**", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/
            - github.com/tidemark-pool/tidemark/wm$
            - go.uber.org/atomic$
        otelpool:
          list-mode: strict
          files: ["${base-path}/pool/otelpool/**", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/
            - github.com/tidemark-pool/tidemark/ring$
            - github.com/tidemark-pool/tidemark/wm$
            - go.opentelemetry.io/otel
          deny:
            - pkg: go.opentelemetry.io/otel/sdk
              desc: the application chooses the SDK
