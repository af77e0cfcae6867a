package soak_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/wm"
)

const killSome = `select pg_terminate_backend(pid) from pg_stat_activity
	where datname = current_database() and pid <> pg_backend_pid() and random() < 0.5`

const (
	// shortestStall is longer than the server lets a shared statement wait.
	shortestStall = 80 * time.Millisecond

	lockLedger  = `lock table ledger in exclusive mode`
	lockAccount = `select pg_advisory_xact_lock(1)`
	// Only some writes need the account.
	awaitAccount = `select pg_advisory_xact_lock_shared(1)`
)

func (s *soak) injectFault(ctx context.Context, random *rand.Rand) {
	c := s.clients[random.IntN(len(s.clients))]
	wait := func() {
		time.Sleep(shortestStall)
		pause(ctx, random, min(*duration/16, time.Second))
	}
	outage := func() {
		pause(ctx, random, min(*duration/8, time.Second))
		s.proxy.Restore()
	}
	faults := []struct {
		name   string
		inject func()
	}{
		{"locked account", func() { s.holdLock(lockAccount, wait) }},
		{"lost standby", func() { s.loseStandby(wait) }},
		{"cancelled commits", s.cancelWaitingCommits},
		{"locked table", func() { s.holdLock(lockLedger, wait) }},
		{"kill", func() { s.must(s.db.Exec(killSome)) }},
		{"restart", func() { s.must(s.server.Restart(testserver.Fast)) }},
		{"crash", func() { s.must(s.server.Restart(testserver.Immediate)) }},
		{"silence", s.proxy.SilenceOpen},
		{"black hole", func() { s.proxy.SilenceAll(); outage() }},
		{"refusal", func() { s.proxy.Refuse(); s.proxy.Cut(); outage() }},
		{"resize", func() { c.resize(1 + random.IntN(maxCapacity)) }},
		{"restore size", func() { c.resize(maxConns) }},
		{"drain", func() { _, err := c.pool.DrainIdleConnections(s.Context(), random.IntN(2)); s.must(err) }},
		{"reset", c.pool.Reset},
		{"breaker", func() {
			s.must(c.pool.SetCircuitBreaker(s.Context(), wm.CircuitOpen))
			s.must(c.pool.SetCircuitBreaker(s.Context(), wm.CircuitHalfOpen))
		}},
	}
	fault := faults[random.IntN(len(faults))]
	// Even a short run has the first few, which only stall the server.
	if len(s.faults) < 3 {
		fault = faults[len(s.faults)]
	}
	s.faults[fault.name]++
	fault.inject()
}

// holdLock may find the lock with a session that a silence has left behind. Waiting for it stalls the writers as well.
func (s *soak) holdLock(lock string, wait func()) {
	conn, err := pgx.Connect(s.Context(), s.db.DSN("lock_timeout=200ms"))
	s.must(err)
	defer conn.Close(s.Context())
	_, err = conn.Exec(s.Context(), "begin; "+lock)
	if sqlState(err) != lockNotAvailable {
		s.must(err)
		wait()
	}
}

// heal ends the sessions that silences left behind. The pools must recover by themselves.
func (s *soak) heal() { s.proxy.Cut() }
