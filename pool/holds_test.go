package pool_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// holdFor has some callers borrow in a loop. Every fourth loan is ten times as long.
func (r *rig) holdFor(callers int, hold, lasts time.Duration) {
	var (
		running sync.WaitGroup
		loans   atomic.Int64
	)
	end := time.Now().Add(lasts)
	for range callers {
		running.Go(func() {
			for time.Now().Before(end) {
				l, err := r.Acquire(r.Context())
				if err != nil {
					r.Error(err)
					return
				}
				if loans.Add(1)%4 == 0 {
					time.Sleep(9 * hold)
				}
				time.Sleep(hold)
				l.Release()
			}
		})
	}
	running.Wait()
}

func TestStatsHaveThePresentAndTheUsualHoldTime(t *testing.T) {
	for name, cfg := range map[string]config{
		"without the controller": {MaxConns: 4},
		"with it":                {MaxConns: 4, Controller: controlled},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, cfg, behaviour{}, func(r *rig) {
				want := func(when string, present, usual time.Duration) {
					r.Helper()
					s := r.Stats()
					r.equal("the present holds "+when, s.PresentHold, pool.HoldTimes{Median: present, P90: 10 * present})
					r.equal("the usual holds "+when, s.UsualHold, pool.HoldTimes{Median: usual, P90: 10 * usual})
				}
				want("before any loan", 0, 0)
				r.holdFor(2, 3*ms, 10*time.Second)
				want("when calm", 3*ms, 3*ms)
				r.holdFor(20, 17*ms, 3*time.Minute)
				want("behind a queue", 17*ms, 3*ms)
				r.holdFor(2, 7*ms, 3*time.Minute)
				want("when calm again", 7*ms, 7*ms)
			})
		})
	}
}

func TestALoanThatOutlastsItsSampleIsStillTimed(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{}, func(r *rig) {
		r.warm(1)
		r.pass(2 * time.Second)
		for range 3 {
			l := r.take()
			r.pass(time.Minute)
			l.Release()
		}
		r.equal("the median", r.Stats().PresentHold.Median, time.Minute)
	})
}

func TestHoldsAreNotUsualWhileCallersAreTurnedAway(t *testing.T) {
	bubble(t, config{MaxConns: 1, AcquireTimeout: ms}, behaviour{}, func(r *rig) {
		r.holdFor(1, 3*ms, 10*time.Second)
		for range 600 {
			l := r.take()
			if _, err := r.Acquire(r.Context()); err == nil {
				r.Fatal("the second caller was served")
			}
			time.Sleep(300 * ms)
			l.Release()
		}
		r.equal("the usual median", r.Stats().UsualHold.Median, 3*ms)
	})
}
