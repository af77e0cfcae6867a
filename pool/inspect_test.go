package pool_test

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

func TestHoldersAreDatedWithoutAnyoneWatching(t *testing.T) {
	bubble(t, config{MaxConns: 3, BackendPID: func(c conn) uint32 { return uint32(c.ID) }}, behaviour{}, func(r *rig) {
		old, reused := r.take(), r.take()
		r.pass(time.Minute)
		reused.Release()
		r.take()
		r.pass(10 * time.Second)

		holders := r.Inspector().Inspect(10).Holders
		r.equal("holders", len(holders), 2)
		between(r, "the older age", holders[0].Age, 69*time.Second, 70*time.Second)
		between(r, "the younger age", holders[1].Age, 9*time.Second, 10*time.Second)
		r.equal("the process", holders[0].BackendPID, uint32(old.Value().ID))
		r.equal("the stack", len(holders[0].Stack), 0)
		r.equal("holders within a bound", len(r.Inspector().Inspect(1).Holders), 1)
	})
}

func TestStacksAreRecordedOnlyForTheTimeAsked(t *testing.T) {
	bubble(t, config{MaxConns: 4}, behaviour{}, func(r *rig) {
		r.warm(4)
		for _, step := range []func(){
			func() {},
			func() { r.Inspector().RecordStacks(time.Minute) },
			func() { r.pass(time.Minute) },
			func() { r.Inspector().RecordStacks(time.Hour); r.Inspector().RecordStacks(0) },
		} {
			step()
			r.take()
			r.pass(2 * time.Second)
		}
		holders := r.Inspector().Inspect(4).Holders
		for i, want := range []bool{false, true, false, false} {
			r.equal("names the test", strings.Contains(strings.Join(holders[i].Stack, " "), r.Name()), want)
		}
		r.equal("the age of a loan with a stack", holders[1].Age, 66*time.Second)
	})
}

func TestAListenerGetsEventsThatNobodyLogsUntilItStops(t *testing.T) {
	bubble(t, config{MaxConns: 2, Controller: controlled, Logger: slog.New(slog.DiscardHandler)}, behaviour{}, func(r *rig) {
		var marks atomic.Int32
		stop := r.Inspector().Listen(func(e wm.Event) {
			if e.Kind == wm.EventHighMark || e.Kind == wm.EventLowMark {
				marks.Add(1)
			}
		})
		leases := r.hold(2)
		r.pass(time.Second)
		stop()
		releaseAll(leases)
		r.pass(time.Second)
		r.equal("marks heard", marks.Load(), int32(1))
		r.equal("low marks since", len(r.eventsOf(wm.EventLowMark)), 1)
	})
}
