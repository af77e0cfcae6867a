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
		if got := NewMember(nil, &load).Room(); got != int(c.room) {
			t.Errorf("%+v: room for %d", c, got)
		}
	}
}

func TestSlowWorkGetsShortBatches(t *testing.T) {
	load := Load{Budget: 16 * time.Millisecond}
	load.Members.Store(4000)
	for _, c := range []struct {
		each time.Duration
		size int
	}{{time.Millisecond, 16}, {10 * time.Millisecond, 2}, {time.Second, 2}, {10 * time.Microsecond, MaxSize}} {
		for range 100 {
			load.Note(c.each)
		}
		if got := load.size(); got != c.size {
			t.Errorf("%v each: a batch of %d, want %d", c.each, got, c.size)
		}
	}
}

func TestWorkThatOftenFailsGetsShortBatchesOrNone(t *testing.T) {
	var load Load
	load.Members.Store(4000)
	for _, c := range []struct{ failsEvery, least, most int }{{10, 9, 11}, {2, 1, 1}, {10_000, MaxSize, MaxSize}} {
		for i := range 1000 {
			load.NoteOutcome(i%c.failsEvery == 0)
		}
		if got := load.size(); got < c.least || got > c.most {
			t.Errorf("%+v: a batch of %d", c, got)
		}
	}
}

func TestADetainedMemberStaysUntilItIsFinishedOrItsTimeHasCome(t *testing.T) {
	for finishedAfter, want := range map[time.Duration]error{time.Second: nil, time.Hour: context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			m, began := NewMember(nil, nil), time.Now()
			m.Reset(ended)
			m.Detain(began.Add(time.Minute))
			defer time.AfterFunc(finishedAfter, func() { m.Finish() }).Stop()
			err := m.Await()
			if stayed := time.Since(began); !errors.Is(err, want) || stayed != min(finishedAfter, time.Minute) {
				t.Errorf("finished after %v: it stayed for %v, and got %v", finishedAfter, stayed, err)
			}
		})
	}
}

func TestABatchIsCancelledOnceNobodyWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		leader, other := NewMember(nil, new(Load)), NewMember(nil, nil)
		leader.Reset(ended)
		other.Reset(t.Context())
		leader.Take(other, clock.NewSignal(), 0, 0)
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
