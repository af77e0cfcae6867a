package topology

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

func TestOneHostServesEveryReadWithoutWaitingForAPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := primary("p")
		c := start(t, p)
		c.wantPrimary(p)
		began := time.Now()
		c.wantReadOn(0, p)
		if took := time.Since(began); took != roundTrip {
			t.Errorf("the read took %v", took)
		}
	})
}

func TestWithoutASinglePrimaryTheErrorSaysWhy(t *testing.T) {
	for want, fakes := range map[string][]*fake{
		"a is a replica; p: connection refused":    {replica("a"), primary("p").with(goDown)},
		"p: it has not answered within 2s":         {replica("a"), primary("p").with(goSilent)},
		"p and q are both primaries":               {primary("p"), replica("a"), primary("q").with(goSlow)},
		"p and q are the primaries of two systems": {primary("p"), primary("q").with(elsewhere)},
	} {
		inBubble(t, want, func(t *testing.T) {
			c := start(t, fakes...)
			_, err := c.read(time.Hour)
			wantError(t, err, ErrNoPrimary, want)
			_, err = c.Primary(t.Context(), time.Time{})
			wantError(t, err, ErrNoPrimary, want)
			if errors.Is(err, context.DeadlineExceeded) {
				t.Error("a caller would take the error for its own timeout")
			}
		})
	}
}

func TestCallersWithNoPrimaryCauseNoFloodOfPollsOrDials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := replica("a")
		c := start(t, a)
		if got := c.offer(0, 2*ms, 2*time.Second)(); got.failed[nil] != got.all {
			t.Errorf("only %d of %d reads failed", got.failed[nil], got.all)
		}
		// The name may by now lead to a primary, which only a new connection would show.
		if polls, redials := a.polls.Load(), a.get().redials; polls > 200 || redials != 2 {
			t.Errorf("%d polls and %d new connections in 2 s", polls, redials)
		}
	})
}

func TestAHostThatMustServeNoReadsSaysWhy(t *testing.T) {
	for want, odd := range map[string]*fake{
		"it belongs to the system 8, and the primary to 7": replica("b").with(elsewhere),
		"it shows the timeline 2, and the primary is on 1": replica("b").with(func(s *state) { s.Timeline = 2 }),
		"its log is ahead of the primary's":                replica("b").with(runAhead),
		"it is the same server as a":                       replica("a again"),
		"it is a primary":                                  primary("p again"),
	} {
		inBubble(t, want, func(t *testing.T) {
			p, a := primary("p"), replica("a")
			c := start(t, p, a, odd)
			time.Sleep(3 * time.Second)
			for range 10 {
				c.wantReadOn(0, a)
			}
			c.wantPrimary(p)
			wantError(t, c.Hosts()[2].Err, nil, want)
			if c.close(); !strings.Contains(c.log.String(), want) {
				t.Errorf("the log does not say so:\n%s", &c.log)
			}
		})
	}
}

func TestAReplicaOfAnotherHistoryStaysOutOfUseWhenThePrimaryRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a := primary("p"), replica("a").with(runAhead)
		c := start(t, p, a)
		time.Sleep(2 * time.Second)
		a.set(func(s *state) { s.lag = 0 }) // The primary's log has caught up with the other.
		time.Sleep(2 * time.Second)
		p.set(func(s *state) { s.Started++ })
		time.Sleep(2 * time.Second)
		c.wantReadOn(0, p)

		a.set(func(s *state) { s.Started++ }) // It has been rebuilt.
		time.Sleep(2 * time.Second)
		c.wantReadOn(0, a)
	})
}

func TestThePrimarysSecondNameTakesOverFromASilentFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := primary("p"), primary("p again")
		c := start(t, first, second)
		c.wantPrimary(first)
		first.set(goSilent)
		time.Sleep(ms)
		c.wantPrimary(second)
		first.set(heal)
		time.Sleep(5 * time.Second)
		c.wantPrimary(second)
	})
}

func TestWithThePrimaryOutOfReachReadsGoOnForAsLongAsTheirBound(t *testing.T) {
	for name, fault := range map[string]func(*state){"down": goDown, "silent": goSilent} {
		inBubble(t, name, func(t *testing.T) {
			p, a := primary("p"), replica("a")
			c := start(t, p, a)
			c.wantReadOn(0, a)
			p.set(fault)
			_, err := c.read(0)
			wantError(t, err, ErrNoPrimary, "p: ")
			c.wantReadOn(10*time.Second, a)
			time.Sleep(10 * time.Second)
			_, err = c.read(10 * time.Second)
			wantError(t, err, ErrNoPrimary, "p: ")

			p.set(heal)
			time.Sleep(pollTimeout + restPause)
			c.wantReadOn(0, a)
		})
	}
}

func TestAPromotionIsFollowedAsSoonAsACallerAsks(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(*state)
		most  time.Duration
	}{"down": {goDown, shortPause + 3*roundTrip}, "silent": {goSilent, overdueAfter + 5*roundTrip}} {
		inBubble(t, name, func(t *testing.T) {
			p, a, b := primary("p"), replica("a"), replica("b")
			c := start(t, p, a, b)
			old, _ := c.Primary(t.Context(), time.Time{})
			time.Sleep(100 * ms)
			p.set(test.fault)
			a.set(promote)
			began := time.Now()
			c.wantPrimary(a)
			if took := time.Since(began); took > test.most || old.Term.Err() == nil || c.moves.Load() != 1 || a.resets.Load() != 1 {
				t.Errorf("it took %v, with %d moves and %d resets, and the old term has the error %v", took, c.moves.Load(), a.resets.Load(), old.Term.Err())
			}

			c.wantReadOn(0, a)
			b.set(func(s *state) { s.Timeline++ })
			time.Sleep(2 * busyPause)
			c.wantReadOn(0, b)
		})
	}
}

func TestAnOldPrimaryThatComesBackIsNeverFollowedButMayRejoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a := primary("p"), replica("a")
		c := start(t, p, a)
		c.wantPrimary(p)
		p.set(goDown)
		a.set(promote)
		time.Sleep(2 * time.Second)

		p.set(func(s *state) { s.down, s.Started = false, s.Started+1 })
		time.Sleep(2 * time.Second)
		_, err := c.read(time.Hour)
		wantError(t, err, ErrNoPrimary, "p and a are both primaries")
		c.wantPrimary(a)

		a.set(goDown)
		time.Sleep(ms)
		_, err = c.Primary(t.Context(), time.Now())
		wantError(t, err, ErrNoPrimary, "p is a primary on the timeline 1, from before the promotion of a")

		a.set(heal)
		p.set(func(s *state) { s.isPrimary, s.Timeline, s.Started = false, 2, s.Started+1 })
		time.Sleep(2 * time.Second)
		c.wantReadOn(0, p)
	})
}

func TestThePrimaryOfAnotherSystemNeverTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, q := primary("p"), primary("q").with(elsewhere).with(goDown)
		c := start(t, p, q)
		c.wantPrimary(p)
		p.set(goDown)
		q.set(heal)
		time.Sleep(2 * time.Second)
		_, err := c.Primary(t.Context(), time.Time{})
		wantError(t, err, ErrNoPrimary, "q is the primary of the system 8, and the cluster's is 7")
	})
}

func TestAReadGoesOnAsSoonAsASecondPrimaryHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a, q := primary("p"), replica("a"), primary("q").with(goDown).with(goSlow)
		c := start(t, p, a, q)
		c.wantPrimary(p)
		q.set(func(s *state) { s.down = false })
		time.Sleep(2500 * ms)
		q.set(goDown)
		// The position that it needs comes while there still seem to be two.
		began := time.Now()
		c.wantReadOn(ms, a)
		if took := time.Since(began); took > q.get().latency+3*roundTrip {
			t.Errorf("the read took %v", took)
		}
	})
}

func TestAWaitEndsWithItsContextOrWithStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := primary("p")
		c := start(t, p, replica("a"))
		c.wantPrimary(p)
		p.set(goSilent)
		ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
		defer cancel()
		_, err := c.Route(ctx, &Read{Called: time.Now()})
		wantError(t, err, context.DeadlineExceeded, "primary has not answered")

		time.AfterFunc(ms, c.Stop)
		_, err = c.read(0)
		wantError(t, err, pool.ErrClosed, "")
	})
}
