package dashboard_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
)

// These are the figures of the payments example's drill.
const (
	usualRate      = 50
	usualLatency   = 20 * time.Millisecond
	transferTrips  = 4
	requestTimeout = 10 * time.Second
)

// A service is the payments example in virtual time. Its transfers keep their rate whatever the answers.
type service struct {
	*rig
	acquire func(context.Context) (pool.Lease[conn], error)
	running context.Context
	callers sync.WaitGroup

	rate, latency atomic.Int64
	leakEvery     atomic.Int64 // one transfer in so many keeps its connection until this is zero again
	locked        atomic.Bool
	cores         atomic.Int64 // unless zero, the server slows down in step with the transfers beyond so many
	working       atomic.Int64
}

func (r *rig) serve(acquire func(context.Context) (pool.Lease[conn], error), rate int64, seed uint64) *service {
	s := &service{rig: r, acquire: acquire, running: r.Context()}
	s.rate.Store(rate)
	s.latency.Store(int64(usualLatency))
	r.Cleanup(s.callers.Wait)
	s.callers.Go(func() {
		random := rand.New(rand.NewPCG(seed, 0))
		for n := int64(1); s.running.Err() == nil; n++ {
			time.Sleep(time.Duration(random.ExpFloat64() * float64(time.Second) / float64(s.rate.Load())))
			spread := 0.8 + 0.4*random.Float64()
			s.callers.Go(func() { s.transfer(n, spread) })
		}
	})
	return s
}

func (s *service) transfer(n int64, spread float64) {
	ctx, cancel := context.WithTimeout(pool.WithPriority(s.running, pool.High), requestTimeout)
	defer cancel()
	lease, err := s.acquire(ctx)
	if err != nil {
		return
	}
	if every := s.leakEvery.Load(); every > 0 && n%every == 0 {
		waitWhile(s.running, func() bool { return s.leakEvery.Load() > 0 })
		lease.Release()
		return
	}
	waitWhile(ctx, s.locked.Load)
	working := s.working.Add(1)
	defer s.working.Add(-1)
	if cores := s.cores.Load(); cores > 0 {
		spread *= max(1, float64(working)/float64(cores))
	}
	s.use(ctx, lease, transferTrips*spread)
}

func (s *service) use(ctx context.Context, lease pool.Lease[conn], roundTrips float64) {
	switch err := lease.Value().Use(ctx, time.Duration(roundTrips*float64(s.latency.Load()))); {
	case err == nil:
		lease.Release()
	case ctx.Err() != nil:
		lease.Destroy()
	default:
		lease.Fail(err)
	}
}

func waitWhile(ctx context.Context, blocked func() bool) {
	for blocked() && ctx.Err() == nil {
		time.Sleep(250 * time.Millisecond)
	}
}

// Each of the methods below begins a fault, and returns what ends it.

func (s *service) setLatency(latency time.Duration) (end func()) {
	set := func(d time.Duration) {
		s.latency.Store(int64(d))
		s.server.Set(fakeconn.Behaviour{DialTime: transferTrips * d, PingTime: d})
	}
	set(latency)
	return func() { set(usualLatency) }
}

func (s *service) audit(callers int) (end func()) {
	ctx, stop := context.WithCancel(pool.WithPriority(s.running, pool.Low))
	restore := s.setLatency(150 * time.Millisecond)
	for range callers {
		s.callers.Go(func() {
			for ctx.Err() == nil {
				if lease, err := s.acquire(ctx); err == nil {
					s.use(s.running, lease, 1)
				}
			}
		})
	}
	return func() { stop(); restore() }
}

func (s *service) lockTable() (end func()) {
	s.locked.Store(true)
	return func() { s.locked.Store(false) }
}

func (s *service) cutOff(dialErr error) (end func()) {
	s.server.Set(fakeconn.Behaviour{DialErr: dialErr, DialTime: usualLatency})
	s.server.Each((*fakeconn.Conn).Kill)
	return s.restoreServer
}

func (s *service) restoreServer() { s.setLatency(usualLatency) }

func (s *service) leak(every int64) (end func()) {
	s.leakEvery.Store(every)
	return func() { s.leakEvery.Store(0) }
}

func (s *service) surge(rate int64) (end func()) {
	before := s.rate.Swap(rate)
	return func() { s.rate.Store(before) }
}

// fillServer has others take all but so many of the server's connections, as after its restart.
func (s *service) fillServer(left int) (end func()) {
	s.server.Set(fakeconn.Behaviour{MaxConns: left, DialTime: usualLatency})
	s.server.Each((*fakeconn.Conn).Kill)
	return s.restoreServer
}
