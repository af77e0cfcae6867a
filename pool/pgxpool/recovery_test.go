package pgxpool_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestLostCancelRequestsLeaveNoMoreBackendsThanTheLimitAgain(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]fakepg.Behaviour{"dropped": {DropCancels: true}, "unanswered": {DeafToCancels: true}} {
		for _, keep := range []string{"off", "on"} {
			t.Run(name+"/keep_on_cancel="+keep, func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r := newRig(t, "pool_max_conns=4 pool_keep_on_cancel="+keep)
					lost := lost
					lost.Locked = true
					r.server.Set(lost)
					together(4, func(int) {
						for began := time.Now(); time.Since(began) < 7*time.Second; {
							is(t, exec(within(t, 300*ms), r.Pool, fakepg.Read(ms)), context.DeadlineExceeded)
						}
					})
					equal(t, "most backends", r.server.Counts().PeakOpen, 8)
					r.server.Set(fakepg.Behaviour{})
					if name == "dropped" || keep == "off" {
						ok(t, exec(within(t, 50*ms), r.Pool, fakepg.Read(ms)))
					}
				})
			})
		}
	}
}

func TestAReadOnlySpellCostsFewDialsAndNoRead(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "target_session_attrs=read-write"} {
		t.Run(settings, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				r := newRig(t, "pool_max_conns=8 "+settings)
				r.server.Set(fakepg.Behaviour{RoundTrip: 5 * ms})
				fill(t, r.Pool, 8)
				r.server.Set(fakepg.Behaviour{RoundTrip: 5 * ms, ReadOnly: true})
				for range 600 {
					equal(t, "SQLSTATE", sqlState(exec(t.Context(), r.Pool, fakepg.Write(0))), "25006")
					ok(t, exec(within(t, 100*ms), r.Pool, fakepg.Read(0)))
					pass(90 * ms)
				}
				if c := r.server.Counts(); c.Dials > 8+12 || c.Open < 7 {
					t.Errorf("after a minute: %+v", c)
				}
			})
		})
	}
}

func TestAFailoverFailsOneWriteForEachWriterAtAnyDistance(t *testing.T) {
	t.Parallel()
	for _, roundTrip := range []time.Duration{ms, 200 * ms} {
		for _, size := range []int{1, 8, 16} {
			t.Run(fmt.Sprint(roundTrip, "/", size), func(t *testing.T) {
				bubble(t, func(t *testing.T) {
					r := newRig(t, "", func(c *pgxpool.Config) { c.MaxConns = int32(size) })
					r.server.Set(fakepg.Behaviour{RoundTrip: roundTrip})
					fill(t, r.Pool, min(size, 8))
					r.server.DemoteOpen()
					failed := 0
					for range 20 {
						if exec(t.Context(), r.Pool, fakepg.Write(0)) != nil {
							failed++
						}
					}
					equal(t, "failed writes", failed, 1)
				})
			})
		}
	}
}

func TestAPoolAboveItsLimitStillFindsTheNewPrimary(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=4")
		var conns []*pgxpool.Conn
		for range 4 {
			conns = append(conns, acquire(t, r.Pool))
		}
		ok(t, second(r.ResizePool(t.Context(), 2)))
		r.server.DemoteOpen()
		for _, c := range conns {
			equal(t, "SQLSTATE", sqlState(second(c.Exec(t.Context(), fakepg.Write(0)))), "25006")
			c.Release()
			pass(ms)
		}
		ok(t, exec(t.Context(), r.Pool, fakepg.Write(0)))
	})
}

// While the first scout is out, a second session that refuses a write is released later, by the pool.
func TestAnObserversPanicInAFailoverIsReported(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log lockedLog
		r := newRig(t, "pool_max_conns=2", logTo(&log))
		r.server.Set(fakepg.Behaviour{RoundTrip: ms})
		defer r.Observe(pool.Observer{Released: func(held time.Duration) {
			if held > 0 && r.Stats().Dials > 2 {
				panic("in the observer")
			}
		}})()
		conns := []*pgxpool.Conn{acquire(t, r.Pool), acquire(t, r.Pool)}
		r.server.DemoteOpen()
		for _, c := range conns {
			equal(t, "SQLSTATE", sqlState(second(c.Exec(t.Context(), fakepg.Write(0)))), "25006")
		}
		for _, c := range conns {
			c.Release()
		}
		pass(time.Second)
		equal(t, "panics in the log", log.count("in the observer"), 1)
	})
}
