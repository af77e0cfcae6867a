package clock_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

func TestAfterStopsAtNever(t *testing.T) {
	for _, c := range []struct{ t, d, want time.Duration }{
		{1, 2, 3},
		{time.Hour, clock.Never, clock.Never},
		{clock.Never, 1, clock.Never},
	} {
		if got := clock.After(c.t, c.d); got != c.want {
			t.Errorf("After(%v, %v) = %v, want %v", c.t, c.d, got, c.want)
		}
	}
}

func TestDeadlineIsOnTheClocksOwnScale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clock.New()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if got := c.Deadline(ctx) - c.Now(); got != time.Second {
			t.Errorf("the deadline is %v away", got)
		}
		if got := c.Deadline(context.Background()); got != clock.Never {
			t.Errorf("no deadline is %v", got)
		}
	})
}

func TestAnAverageFallsFasterThanItRises(t *testing.T) {
	for name, c := range map[string]struct {
		samples []time.Duration
		want    time.Duration
	}{
		"no sample":        {nil, 0},
		"the first":        {[]time.Duration{100}, 100},
		"an instant one":   {[]time.Duration{0}, 1},
		"a longer sample":  {[]time.Duration{100, 500}, 200},
		"a shorter sample": {[]time.Duration{500, 100}, 200},
	} {
		var a clock.Average
		for _, sample := range c.samples {
			a.Add(sample)
		}
		if a.Load() != c.want {
			t.Errorf("%s: got %v, want %v", name, a.Load(), c.want)
		}
	}
}

func TestAnAlarmKeepsItsEarliestInstant(t *testing.T) {
	const cleared = -1
	for name, c := range map[string]struct{ sets, want []time.Duration }{
		"earlier wins":      {[]time.Duration{5, 3}, []time.Duration{3}},
		"later is ignored":  {[]time.Duration{3, 5}, []time.Duration{3}},
		"cleared":           {[]time.Duration{3, cleared}, nil},
		"set after a clear": {[]time.Duration{3, cleared, 5}, []time.Duration{5}},
		"never":             {[]time.Duration{clock.Never}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu  sync.Mutex
				got []time.Duration
			)
			clk := clock.New()
			start := clk.Now()
			a := clock.Alarm{Func: func() {
				mu.Lock()
				defer mu.Unlock()
				got = append(got, clk.Now()-start)
			}}
			for _, d := range c.sets {
				if d == cleared {
					a.Clear()
				} else {
					a.Set(start, clock.After(start, d))
				}
			}
			time.Sleep(time.Hour)
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(got, c.want) {
				t.Errorf("%s: called after %v, want %v", name, got, c.want)
			}
		})
	}
}

func TestASignalKeepsOneEarlyNotification(t *testing.T) {
	s, done := clock.NewSignal(), make(chan struct{})
	s.Notify()
	s.Notify()
	if !s.Wait(done) {
		t.Error("the notification was lost")
	}
	close(done)
	if s.Wait(done) {
		t.Error("a second notification was kept")
	}
}
