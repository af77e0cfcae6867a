# ARGS goes to a target's command: make test ARGS='-run Resize -v'

MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path './out/*' -not -path '*/testdata/*')))

# in_each_module runs a command in every module, and fails if it did in any.
in_each_module = failed=; for module in $(MODULES); do \
		echo "== module $$module"; \
		(cd $$module && $(1)) || failed="$$failed $$module"; \
	done; \
	test -z "$$failed" || { echo "FAILED in:$$failed"; exit 1; }

# Most of a first run's time goes into compiling, and each set of flags compiles everything
# anew. So the checks share one set, without debug information. As GOFLAGS it also reaches
# the go commands that tests, compat and golangci-lint run.
CHECK_FLAGS := $(shell go env GOFLAGS) -gcflags=all=-dwarf=false -ldflags=-w

# The race detector would spend its time in two places that it cannot help: the 4,096 rounds of
# hashing in each login, and SQLite's translated C, whose memory is outside Go's heap. The
# drivers that call them stay instrumented.
UNINSTRUMENTED := crypto/pbkdf2 crypto/internal/fips140/pbkdf2 crypto/internal/fips140/hmac \
	crypto/internal/fips140/sha256 modernc.org/sqlite/lib
CHECK_FLAGS += $(foreach package,$(UNINSTRUMENTED),'-gcflags=$(package)=-dwarf=false -race=false')

test-virtual test-race test-386 servers lint compat: export GOFLAGS := $(CHECK_FLAGS)
test-go-%: export GOFLAGS := $(CHECK_FLAGS)

# Lint runs the checks of go test's own vet.
GO_TEST := go test -vet=off -count=1

LINT_VERSION := 2.15.0
LINT := $(or $(shell go env GOBIN),$(firstword $(subst :, ,$(shell go env GOPATH)))/bin)/golangci-lint

.PHONY: help test test-virtual test-race test-386 test-go servers lint compat compare demo drill picture scenarios pipelining replicas bench explore mutants fuzz soak out/demo

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

test: test-virtual test-race ## Run every test, on real servers and with the race detector

# These run in virtual time or under the explorer's scheduler, and need no server. The race
# detector would only slow them. No delay can upset them, so with --jobs they give way to the others.
test-virtual:
	nice -n 19 $(GO_TEST) -timeout 30m $(ARGS) ./bench/sim
	cd fuzz && nice -n 19 $(GO_TEST) -timeout 30m $(ARGS) ./explore ./policy

test-race: servers
	@$(call in_each_module,$(GO_TEST) -race $(ARGS) $$(go list ./... | grep -Ev '/(bench/sim|fuzz/explore|fuzz/policy)$$'))

test-386: ## Run the core's tests as 32-bit code
	GOARCH=386 go test $(ARGS) ./ring ./breaker ./wm ./pool ./pool/internal/idle ./pool/internal/waitq

# The oldest Go that the README promises, and the newest release. The front ends depend on how
# database/sql behaves in each.
GO_VERSIONS ?= 1.25.0 1.27.5
test-go: $(GO_VERSIONS:%=test-go-%) ## Run the tests that use database/sql on the oldest and the newest Go (GO_VERSIONS='1.25.0 1.27.5')
test-go-%: servers
	GOTOOLCHAIN=go$* $(GO_TEST) $(ARGS) ./pool/sqlpool/... ./pool/internal/sqlhandle
	GOTOOLCHAIN=go$* $(GO_TEST) -run 'DB|SQL|SetMaxOpenConns|ThroughEachAPI' $(ARGS) ./pool/pgxpool

servers: ## Install the servers that the tests need, if any is missing
	@go run ./internal/testserver/install

# golangci-lint compiles every package and test for its types. With -race it finds them in the
# build cache, where make test left them. Both linters spend much of their time collecting garbage.
lint: export GOGC := 300
lint: ## Run golangci-lint, and go vet's analyzers for the other platforms
	@"$(LINT)" version --short 2>/dev/null | grep -qx $(LINT_VERSION) || { \
		echo "Installing golangci-lint $(LINT_VERSION)"; \
		go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); }
	@$(call in_each_module,GOFLAGS="$$GOFLAGS -race" "$(LINT)" run --allow-parallel-runners ./...)
	go -C internal/vet build -o ../../out/vet .
	GOOS=linux GOARCH=arm64 out/vet ./...
	GOOS=darwin GOARCH=arm64 out/vet ./...
	GOOS=windows GOARCH=amd64 out/vet ./...

compat: ## Run pgx's own tests against the drop-in and sqlpool (ARGS='-run Name -v')
	@go run ./internal/compat $(ARGS)

# Only a DSN typed on make's command line counts. It travels in the environment,
# unexpanded, so that no shell or echo sees its password.
unexport DSN
ifeq ($(origin DSN),command line)
demo: export TIDEMARK_DEMO_DSN := $(value DSN)
demo: OWN_SERVER := -own-server
endif

demo: out/demo ## Compare with pgxpool on a throwaway server, or on yours with DSN=...
	@exec out/demo $(OWN_SERVER) $(ARGS)

drill: ## Run the payments example under load and faults, and print its dashboard's address
	@go -C examples build -o ../out/ ./payments ./payments/drill
	@exec out/drill -service out/payments $(ARGS)

picture: out/demo ## Redraw the README's picture
	@exec out/demo -picture docs/demo.png

out/demo:
	go -C bench/demo build -o ../../out/demo .

scenarios: ## Run the fault and overload scenarios on both pools
	@go run ./bench/scenario/cmd/scenarios $(ARGS)

pipelining: ## Compare Pipelined with pgxpool on real queries (ARGS='-run reads', ARGS=-h)
	@go run ./bench/pipelining/cmd/pipelining $(ARGS)

replicas: ## Measure a cluster's readers and its failover on real servers (ARGS='-run reads', ARGS=-h)
	@go run ./bench/replicas $(ARGS)

compare: ## Judge the pools against those they replace, in virtual time (ARGS='-seeds 5000', ARGS=-h)
	@go run ./bench/compare/cmd/compare $(ARGS)

explore: ## Run the concurrent code under every schedule, up to a bound
	@go -C fuzz run ./explore $(ARGS)

mutants: ## Plant faults in a copy of the concurrent code, and see each one caught
	@go -C fuzz run ./mutants $(ARGS)

# Left alone, go test spends up to a minute minimising each new input.
FUZZTIME ?= 1m
fuzz: ## Run each fuzz target in turn (FUZZTIME=1m)
	@grep -rHo --include='*_test.go' --exclude-dir=out --exclude-dir=testdata '^func Fuzz[A-Za-z0-9_]*' . | { \
		failed=; \
		while IFS=': ' read -r file _ name; do \
			echo "== $$file: $$name"; \
			go -C "$${file%/*}" test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $(ARGS) . || failed="$$failed $$file:$$name"; \
		done; \
		test -z "$$failed" || { echo "FAILED:$$failed"; exit 1; }; }

SOAKTIME ?= 20m
soak: ## Keep a ledger on PostgreSQL under random faults, then check a cluster's reads (SOAKTIME=20m for each)
	@go -C fuzz test ./soak -count 1 -v -timeout 0 -soak $(SOAKTIME) $(ARGS)
	@go -C fuzz test ./freshness -count 1 -v -timeout 0 -run '^TestHistory$$' -soak $(SOAKTIME) $(ARGS)

BENCH ?= .
COUNT ?= 6
BENCHTIME ?= 300ms
BENCH_FLAGS = -run '^$$' -bench '$(BENCH)' -count $(COUNT) -benchtime $(BENCHTIME) -timeout 0 $(ARGS)
BENCHSTAT := golang.org/x/perf/cmd/benchstat@v0.0.0-20260908200009-22c9c6c9d4da

# bench/rivals runs BenchmarkCore itself, with Vitess added.
bench: SHELL := bash
bench: ## Time the pools beside their rivals (BENCH=regexp COUNT=6 BENCHTIME=300ms)
	@mkdir -p out
	set -o pipefail; go -C bench/rivals test $(BENCH_FLAGS) . | tee out/bench.txt
	set -o pipefail; go test $(BENCH_FLAGS) -skip '^BenchmarkCore$$' ./bench | tee -a out/bench.txt
	go run $(BENCHSTAT) -table .name -col /pool -filter '.unit:(ns/op OR allocs/op OR p99-ns OR worst-ns)' out/bench.txt
