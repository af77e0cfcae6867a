package dashboard_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

func (r *rig) cause() string { return r.state("").Pools[0].Diagnosis.Cause }

func TestCallersWhoFailOnADialErrorCountAsTurnedAway(t *testing.T) {
	withPool(t, config{DisableBreaker: true}, func(r *rig) {
		r.server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrPassword})
		time.Sleep(10 * time.Second)
		for range 10 {
			_, err := r.pool.Acquire(r.Context())
			r.contains(fmt.Sprint(err), fakeconn.ErrPassword.Error())
		}
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		p := r.state("").Pools[0]
		r.equal("the demand", p.Demand, 2.0)
		r.equal("turned away", p.Lately.TurnedAway, 10)
	})
}

func TestTheLimitIsNotBlamedForADialThatFailedOnce(t *testing.T) {
	withPool(t, config{MaxConns: 1}, func(r *rig) {
		r.server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrRefused})
		_, _ = r.pool.Acquire(r.Context())
		r.server.Set(fakeconn.Behaviour{})
		r.hold(1)()
		time.Sleep(2 * time.Second)
		r.equal("the cause", r.cause(), "recovering")
	})
}

func TestAListenerIsNotBlamedForAQueue(t *testing.T) {
	withPool(t, config{MaxConns: 3, DisableController: true}, func(r *rig) {
		r.hold(1)
		r.work(r.Context(), 10)
		time.Sleep(10 * time.Second)
		r.equal("the cause", r.cause(), "limit")
	})
}

func TestALeakOfTheOnlyConnectionIsNamed(t *testing.T) {
	withPool(t, config{MaxConns: 1}, func(r *rig) {
		r.hold(1)
		r.work(r.Context(), 1)
		time.Sleep(10 * time.Second)
		r.equal("the cause", r.cause(), "holds")
	})
}

func TestAnExpiredDeadlineIsNotBlamedOnALimitThatWasReachedLongAgo(t *testing.T) {
	withPool(t, config{MaxConns: 10, DisableController: true}, func(r *rig) {
		r.hold(10)()
		r.work(r.Context(), 2)
		time.Sleep(time.Minute)
		expired, cancel := context.WithTimeout(r.Context(), 0)
		defer cancel()
		_, err := r.pool.Acquire(expired)
		r.equal("the call failed", err != nil, true)
		r.equal("the cause", r.cause(), "deadlines")
	})
}

func TestAPingAtStartIsNotTheUsualHoldTime(t *testing.T) {
	withPool(t, config{MaxConns: 10, DisableController: true}, func(r *rig) {
		release := r.hold(1)
		time.Sleep(time.Millisecond)
		release()
		time.Sleep(5 * time.Second)
		r.work(r.Context(), 30)
		time.Sleep(time.Minute)
		r.equal("the cause", r.cause(), "demand")
	})
}

func TestAGroupIsNotFullWhileEachWaiterHasADial(t *testing.T) {
	withGroup(t, 0, nil, func(r *rig, g group) {
		r.server.Set(fakeconn.Behaviour{DialTime: 200 * time.Millisecond})
		for route := range 9 {
			go func() {
				lease, _ := g.Acquire(r.Context(), fmt.Sprint(route))
				lease.Release()
			}()
		}
		time.Sleep(100 * time.Millisecond)
		r.equal("the cause", r.cause(), "opening")
		time.Sleep(time.Second)
	})
}

// A pipelinedPool says that its statements share connections.
type pipelinedPool struct{ *pool.Pool[conn] }

func (p pipelinedPool) Stats() pool.Stats {
	s := p.Pool.Stats()
	s.SharedStatements = s.Acquires
	return s
}

func TestLargerBatchesOfPipelinedAreNotTakenForALock(t *testing.T) {
	withService(t, config{MaxConns: 40, DisableController: true}, 40, 8, func(s *service) {
		s.watch(dashboard.Config{Pools: []pool.Managed{pipelinedPool{s.pool}}})
		s.setLatency(6 * usualLatency)
		s.server.Set(fakeconn.Behaviour{})
		s.eachSecond("larger batches", 10, func(_ int, now state, wrong func(string)) {
			if now.Pools[0].Diagnosis.Cause == "holds" {
				wrong("a false alarm")
			}
		})
	})
}
