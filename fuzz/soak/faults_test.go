package soak_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/wm"
)

const killSome = `select pg_terminate_backend(pid) from pg_stat_activity
	where datname = current_database() and pid <> pg_backend_pid() and random() < 0.5`

func (s *soak) injectFault(ctx context.Context, random *rand.Rand) {
	c := s.clients[random.IntN(len(s.clients))]
	outage := func() {
		pause(ctx, random, min(*duration/8, time.Second))
		s.proxy.Restore()
	}
	faults := []struct {
		name   string
		inject func()
	}{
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
	s.faults[fault.name]++
	fault.inject()
}

// heal ends the sessions that silences left behind. The pools must recover by themselves.
func (s *soak) heal() { s.proxy.Cut() }
