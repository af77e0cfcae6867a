package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// restFor lets probes, sweeps, refills and the short expiries happen. It is off
// their grids, so that operations meet them in every phase.
const restFor = 613 * time.Millisecond

// probeInterval is the longest pause between dials that fail.
const probeInterval = 100 * time.Millisecond

// settings are those that the model must know of.
type settings struct {
	maxCapacity, minIdle, maxWaiters int
	shortIdle, shortLife             bool
}

// A script hands out a test's choices. Once it is used up they are all zero.
type script []byte

func (s *script) choose(n int) int {
	if len(*s) == 0 {
		return 0
	}
	choice := int((*s)[0]) % n
	*s = (*s)[1:]
	return choice
}

func (s *script) oneIn(n int) bool { return s.choose(n) == n-1 }

func (s *script) config() (cfg pool.Config[*fakeconn.Conn], known settings) {
	cfg.MaxConns = 1 + s.choose(5)
	cfg.MaxCapacity = cfg.MaxConns + s.choose(4)
	cfg.MinIdle = min(s.choose(3), cfg.MaxConns)
	cfg.MaxWaiters = s.choose(4) + pool.NoWaiting
	known = settings{cfg.MaxCapacity, cfg.MinIdle, cfg.MaxWaiters, s.oneIn(5), s.oneIn(5) && cfg.MinIdle == 0}
	if known.shortIdle {
		cfg.MaxIdleTime = 100 * time.Millisecond
	}
	if known.shortLife {
		cfg.MaxLifetime = 100 * time.Millisecond
	}

	// These change the paths that a call takes, and must change no outcome.
	if s.oneIn(3) {
		cfg.PingAfter = time.Second
	}
	if s.oneIn(3) {
		cfg.Heartbeat = 2 * time.Second
	}
	if s.oneIn(3) {
		cfg.LeakThreshold = 3 * time.Second
	}
	if s.oneIn(3) {
		cfg.Prepare = func(context.Context, *fakeconn.Conn) (bool, error) { return true, nil }
	}
	if s.oneIn(3) {
		cfg.AfterRelease = func(*fakeconn.Conn) bool { return true }
	}

	cfg.SweepPeriod, cfg.DisableController, cfg.DisableBreaker = 100*time.Millisecond, true, true
	cfg.Breaker = pool.BreakerConfig{OpenFor: fakeconn.Forever, Probes: 1000}
	return cfg, known
}

// An acquire is a real call, beside the model's.
type acquire struct {
	cancel context.CancelFunc
	done   chan struct{}
	lease  pool.Lease[*fakeconn.Conn]
	err    error
}

// A run applies each operation to a pool and to the model.
type run struct {
	*testing.T
	script
	model  model
	pool   *pool.Pool[*fakeconn.Conn]
	server *fakeconn.Server

	calls   map[*call]*acquire
	ended   []pool.Lease[*fakeconn.Conn]
	last    *fakeconn.Conn // released last, with no acquire since
	history []string
}

func play(t *testing.T, s script) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg, known := s.config()
		r := &run{T: t, script: s, server: fakeconn.NewServer(t, fakeconn.Behaviour{}), calls: map[*call]*acquire{}}
		r.model = model{settings: known, limit: cfg.MaxConns}
		r.note("%+v", cfg)
		var err error
		if r.pool, err = pool.New(r.server.Wire(cfg)); err != nil {
			t.Fatal(err)
		}
		defer r.finish()
		for r.compare(); len(r.script) > 0; r.compare() {
			operations[r.choose(len(operations))](r)
		}
	})
}

func (r *run) note(format string, args ...any) {
	r.history = append(r.history, fmt.Sprintf(format, args...))
}

func agree[V comparable](r *run, what string, got, want V) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: the pool has %+v and the model %+v, after\n%s", what, got, want, strings.Join(r.history, "\n"))
	}
}

func (a *acquire) returned() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func (r *run) compare() {
	m := &r.model
	time.Sleep(restFor)
	if m.down && m.room() > 0 && len(m.holders) > 0 {
		// While a connection may still come back, each failed probe fails only one waiter.
		time.Sleep(time.Duration(max(0, len(m.queue)-1)) * probeInterval)
	}
	synctest.Wait()
	if m.lostCallers {
		isServed := func(c *call) bool { return r.calls[c].returned() && r.calls[c].err == nil }
		served := slices.DeleteFunc(slices.Clone(m.queue), func(c *call) bool { return !isServed(c) })
		m.queue = slices.Concat(served, slices.DeleteFunc(m.queue, isServed))
	}
	m.rest(func() bool { return r.pool.Stats().Circuit == wm.CircuitOpen })
	for c, a := range r.calls {
		agree(r, "whether a call has returned", a.returned(), c.served || c.err != nil)
		if a.returned() {
			agree(r, fmt.Sprintf("whether %v is %v", a.err, c.err), errors.Is(a.err, c.err), true)
		}
		if c.err != nil {
			delete(r.calls, c)
		}
	}
	holders := map[*fakeconn.Conn]bool{}
	for _, c := range m.holders {
		conn := r.calls[c].lease.Value()
		agree(r, "whether a lent connection is shared or closed", holders[conn] || conn.Closed(), false)
		holders[conn] = true
	}

	// Reading the figures takes the pool's lock, which could make up for a lost wake-up. So it comes last.
	agree(r, "open connections", r.server.Counts().Size, len(m.holders)+m.idle)
	if r.oneIn(2) {
		return
	}
	s := r.pool.Stats()
	agree(r, "the watermark", s.Watermark, wm.Watermark{
		ActiveConnections: len(m.holders), IdleConnections: m.idle, WaitingRequests: len(m.queue),
		MaxConnections: m.limit, UtilizationPercent: float64(len(m.holders)) / float64(m.limit) * 100,
	})
	agree(r, "peak active", s.Peak.ActiveConnections, m.peak)
	agree(r, "whether the peak misses none idle or waiting", s.Peak.IdleConnections >= m.peakIdle && s.Peak.WaitingRequests >= m.peakWaiting, true)
	agree(r, "acquires", int(s.Acquires), m.acquires)
	agree(r, "the breaker", s.Circuit, m.circuit)
}

func (r *run) finish() {
	for _, a := range r.calls {
		a.cancel()
		<-a.done
		a.lease.Release()
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	agree(r, "Shutdown's error", r.pool.Shutdown(ctx), nil)
	agree(r, "connections after Shutdown", r.server.Counts().Size, 0)
}
