package batch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

func TestABatchGetsALittleOverAnEvenShare(t *testing.T) {
	for _, c := range []struct{ members, conns, room int32 }{
		{256, 15, 20},
		{17, 15, 1},
		{2, 15, 1},
		{4000, 15, MaxSize - 1},
		{10, 0, 12},
	} {
		var load Load
		load.Members.Store(c.members)
		load.Conns.Store(c.conns)
		m := NewMember(nil)
		m.Reset(t.Context(), &load)
		if got := m.Room(); got != int(c.room) {
			t.Errorf("%+v: room for %d", c, got)
		}
	}
}

func TestABatchIsCancelledOnceNobodyWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		leader, other := NewMember(nil), NewMember(nil)
		leader.Reset(ended, new(Load))
		other.Reset(t.Context(), nil)
		leader.Take(other, clock.NewSignal(), 0)
		after := func(d time.Duration, want error) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if err := leader.Batch().Context().Err(); !errors.Is(err, want) {
				t.Errorf("the batch's context has %v, want %v", err, want)
			}
		}

		if err := leader.Await(); !errors.Is(err, context.Canceled) || leader.Hold() {
			t.Errorf("the leader has not left: %v", err)
		}
		after(time.Hour, nil)
		other.Finish()
		after(time.Millisecond, nil)
		after(abandonGrace, context.Canceled)
	})
}
