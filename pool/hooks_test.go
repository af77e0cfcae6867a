package pool_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestPrepareDecidesTheConnectionAndTheCall(t *testing.T) {
	errPrepare := errors.New("prepare failed")
	for _, c := range []struct {
		keep          bool
		err           error
		tries, closed int
	}{{true, nil, 1, 0}, {true, errPrepare, 1, 0}, {false, errPrepare, 1, 1}, {false, nil, 4, 4}} {
		tries := 0
		prepare := func(context.Context, conn) (bool, error) { tries++; return c.keep, c.err }
		bubble(t, config{MaxConns: 3, Prepare: prepare}, behaviour{}, func(r *rig) {
			got := r.ask().wait()
			if r.equal("served", got.err == nil, c.keep && c.err == nil); c.err != nil {
				r.is(got.err, c.err)
			}
			got.Release()
			r.expect(0, c.tries-c.closed, 0)
			r.equal("tries and closes", [2]int{tries, r.seen().Closed}, [2]int{c.tries, c.closed})
		})
	}
}

func TestAfterReleaseRunsOffTheReleaserAndIsWaitedForBriefly(t *testing.T) {
	for _, c := range []struct {
		takes time.Duration
		keep  bool
		dials int
	}{{ms, true, 1}, {ms, false, 2}, {time.Second, true, 2}} {
		afterRelease := func(conn) bool { time.Sleep(c.takes); return c.keep }
		bubble(t, config{AfterRelease: afterRelease}, behaviour{}, func(r *rig) {
			start := time.Now()
			r.warm(1)
			r.equal("time in Release", time.Since(start), time.Duration(0))
			between(r, "wait", r.ask().wait().waited, ms, 50*ms)
			r.equal("dials", r.seen().Dials, c.dials)
		})
	}
}

// Releases that are this rapid would otherwise leave the connection idle for whoever comes first.
func TestACallerLetInForAReturningConnectionGetsIt(t *testing.T) {
	afterRelease := func(conn) bool { time.Sleep(time.Microsecond); return true }
	bubble(t, config{MaxConns: 1, MaxWaiters: pool.NoWaiting, AfterRelease: afterRelease}, behaviour{}, func(r *rig) {
		for range 100 {
			r.take().Release()
		}
		r.equal("rejected", r.Stats().Rejected, int64(0))
	})
}

// everyHook returns a pool of one whose functions each call enter with their name.
func everyHook(t *testing.T, enter func(r *rig, hook string)) *rig {
	t.Helper()
	var r *rig
	server := fakeconn.NewServer(t, behaviour{})
	r = rigOn(t, server, config{
		MaxConns:     1,
		Dial:         func(ctx context.Context) (conn, error) { enter(r, "Dial"); return server.Dial(ctx) },
		Close:        func(c conn) error { defer enter(r, "Close"); return c.Close() },
		Ping:         func(context.Context, conn) error { enter(r, "Ping"); return nil },
		Socket:       func(conn) net.Conn { enter(r, "Socket"); return nil },
		Classify:     func(error) pool.DialFailure { enter(r, "Classify"); return pool.DialTransient },
		ShouldPing:   func(context.Context, conn, time.Duration) bool { enter(r, "ShouldPing"); return true },
		Prepare:      func(context.Context, conn) (bool, error) { enter(r, "Prepare"); return true, nil },
		AfterRelease: func(conn) bool { enter(r, "AfterRelease"); return true },
	})
	r.Observe(pool.Observer{
		Acquired: func(time.Duration) { enter(r, "Acquired") },
		Released: func(time.Duration) { enter(r, "Released") },
		Dialed:   func(time.Duration) { enter(r, "Dialed") },
	})
	return r
}

var hookNames = []string{"Dial", "Close", "Ping", "Socket", "Classify", "ShouldPing", "Prepare", "AfterRelease", "Acquired", "Released", "Dialed"}

// runEveryHook returns how many of its calls did not return.
func (r *rig) runEveryHook() (aborted int) {
	use := func() { _ = r.query(0)(r.Context(), func() {}) }
	for _, step := range []func(){
		use, r.Recheck,
		func() { releaseAll(r.AcquireIdle(r.Context())) },
		r.Reset,
		func() { r.server.Set(behaviour{DialErr: fakeconn.ErrRefused}); defer r.server.Set(behaviour{}); use() },
	} {
		var returned atomic.Bool
		go func() {
			defer func() { _ = recover() }()
			step()
			returned.Store(true)
		}()
		if r.pass(time.Second); !returned.Load() {
			aborted++
		}
	}
	return aborted
}

func TestAHookThatPanicsOrExitsLosesNoSlotAndStaysVisible(t *testing.T) {
	for how, abort := range map[string]func(){"Panic": func() { panic("boom") }, "Goexit": runtime.Goexit} {
		for _, name := range hookNames {
			t.Run(how+"In"+name, func(t *testing.T) {
				// Each of a hook's first calls comes by another path.
				for nth, reached := int32(1), true; reached; nth++ {
					synctest.Test(t, func(t *testing.T) {
						var calls atomic.Int32
						r := everyHook(t, func(_ *rig, hook string) {
							if hook == name && calls.Add(1) == nth {
								abort()
							}
						})
						seen := r.runEveryHook() + len(r.eventsOf(wm.EventPanic))
						if reached = calls.Swap(nth) >= nth; reached || nth == 1 {
							r.equal("aborted calls and panic events", seen, 1)
						}
						r.take()
						r.expect(1, 0, 0)
					})
				}
			})
		}
	}
}

func TestHooksRunOutsideThePoolsLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		entered := map[string]*atomic.Bool{}
		for _, name := range hookNames {
			entered[name] = new(atomic.Bool)
		}
		r := everyHook(t, func(r *rig, hook string) {
			r.Stats()
			entered[hook].Store(true)
		})
		r.equal("calls that did not return", r.runEveryHook(), 0)
		for name, was := range entered {
			r.equal(name+" ran", was.Load(), true)
		}
	})
}

func TestAListenerThatBlocksOrPanicsHarmsNothing(t *testing.T) {
	for name, listen := range map[string]func(context.Context){
		"Blocks": func(ctx context.Context) { <-ctx.Done() },
		"Panics": func(context.Context) { panic("boom") },
		"Exits":  func(context.Context) { runtime.Goexit() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, config{MaxConns: 2, OnEvent: func(wm.Event) { listen(t.Context()) }}, behaviour{})
				for i := range 1500 {
					r.resize(1 + i%2)
				}
				r.equal("failures", len(load.Start(time.Second).Run(r.Context(), load.Burst(10), r.query(ms)).Failed()), 0)
				r.must(r.Shutdown(r.within(time.Minute)))
			})
		})
	}
}

func TestAcquireIdleClosesWhatPrepareRejects(t *testing.T) {
	prepare := func(ctx context.Context, c conn) (bool, error) { return c.Use(ctx, 0) == nil, nil }
	bubble(t, config{Prepare: prepare}, behaviour{}, func(r *rig) {
		r.warm(3)[1].Kill()
		defer releaseAll(r.AcquireIdle(r.Context()))
		r.expect(2, 0, 0)
	})
}

func TestAPanicInAcquireIdleGivesTheOtherConnectionsBack(t *testing.T) {
	calls := 0
	prepare := func(context.Context, conn) (bool, error) {
		if calls++; calls == 5 {
			panic("boom")
		}
		return true, nil
	}
	bubble(t, config{Prepare: prepare}, behaviour{}, func(r *rig) {
		defer func() {
			r.equal("panic", recover(), "boom")
			r.expect(0, 2, 0)
		}()
		r.warm(3)
		r.AcquireIdle(r.Context())
	})
}
