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
        # The parts of the core know nothing of the pool that coordinates them.
        parts:
          list-mode: strict
          files:
            - "${base-path}/pool/internal/batch/*.go"
            - "${base-path}/pool/internal/circuit/*.go"
            - "${base-path}/pool/internal/clock/*.go"
            - "${base-path}/pool/internal/dialplan/*.go"
            - "${base-path}/pool/internal/expiry/*.go"
            - "${base-path}/pool/internal/idle/*.go"
            - "${base-path}/pool/internal/peak/*.go"
            - "${base-path}/pool/internal/pingplan/*.go"
            - "${base-path}/pool/internal/protect/*.go"
            - "${base-path}/pool/internal/quota/*.go"
            - "${base-path}/pool/internal/setting/*.go"
            - "${base-path}/pool/internal/waitq/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/breaker$
            - github.com/tidemark-pool/tidemark/pool/internal/batch$
            - github.com/tidemark-pool/tidemark/pool/internal/circuit$
            - github.com/tidemark-pool/tidemark/pool/internal/clock$
            - github.com/tidemark-pool/tidemark/pool/internal/peak$
            - github.com/tidemark-pool/tidemark/pool/internal/protect$
            - github.com/tidemark-pool/tidemark/pool/internal/waitq$
            - github.com/tidemark-pool/tidemark/ring$
            - go.uber.org/atomic$
        # Waiting, dialling and expiry are written once: a front end reaches them through pool.
        front-ends:
          files: ["${base-path}/pool/pgxpool/**", "${base-path}/pool/sqlpool/**", "${base-path}/pool/otelpool/**", "${base-path}/pool/prompool/**", "${base-path}/pool/dashboard/**"]
          deny:
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/circuit, desc: a part of the core}
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/dialplan, desc: a part of the core}
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/expiry, desc: a part of the core}
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/idle, desc: a part of the core}
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/quota, desc: a part of the core}
            - {pkg: github.com/tidemark-pool/tidemark/pool/internal/waitq, desc: a part of the core}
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
            - github.com/puzpuzpuz/xsync/v3$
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
        dashboard:
          list-mode: strict
          files: ["${base-path}/pool/dashboard/**", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/redact$
            - github.com/tidemark-pool/tidemark/wm$
        otelpool:
          list-mode: strict
          files: ["${base-path}/pool/otelpool/**", "!${base-path}/pool/otelpool/producer/**", "!$test"]
          allow:
            - $gostd
            - github.com/tidemark-pool/tidemark/pool/otelpool/internal/
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/
            - github.com/tidemark-pool/tidemark/ring$
            - github.com/tidemark-pool/tidemark/wm$
            - go.opentelemetry.io/otel
          deny:
            - pkg: go.opentelemetry.io/otel/sdk
              desc: the application chooses the SDK
        # Nothing here may lead to OpenTelemetry. The rule for pool keeps it out of internal/metrics.
        prompool:
          list-mode: strict
          files: ["${base-path}/pool/prompool/**", "!$test"]
          allow:
            - $gostd
            - github.com/prometheus/client_golang/prometheus$
            - github.com/tidemark-pool/tidemark/pool$
            - github.com/tidemark-pool/tidemark/pool/internal/metrics$
