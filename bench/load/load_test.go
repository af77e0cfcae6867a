package load_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

const ms = time.Millisecond

func TestEvenSpacesRequestsAcrossPhasesAndPauses(t *testing.T) {
	got := load.Even(load.Steady(4, time.Second), load.Steady(0, time.Second), load.Steady(2, time.Second))
	if want := (load.Trace{0, 250 * ms, 500 * ms, 750 * ms, 2000 * ms, 2500 * ms}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARampFollowsItsRate(t *testing.T) {
	for _, c := range []struct {
		phase     load.Phase
		firstHalf int
	}{
		{load.Phase{From: 0, To: 200, Lasts: 10 * time.Second}, 250},
		{load.Phase{From: 200, To: 0, Lasts: 10 * time.Second}, 750},
	} {
		trace := load.Even(c.phase)
		firstHalf, _ := slices.BinarySearch(trace, 5*time.Second)
		if len(trace) != 1000 || firstHalf != c.firstHalf || !slices.IsSorted(trace) {
			t.Errorf("%+v: %d requests, %d in the first half; want 1000 and %d, in order", c.phase, len(trace), firstHalf, c.firstHalf)
		}
	}
}

func TestPoissonIsRepeatableAndKeepsTheRate(t *testing.T) {
	phase := load.Steady(1000, 10*time.Second)
	trace := load.Poisson(1, phase)
	if !slices.Equal(trace, load.Poisson(1, phase)) || slices.Equal(trace, load.Poisson(2, phase)) {
		t.Error("the seed does not decide the trace")
	}
	if n := len(trace); n < 9700 || n > 10300 {
		t.Errorf("%d requests, want about 10000", n)
	}
}

// oneAtATime is a server with a single connection that takes 100 ms a request.
func oneAtATime() load.Request {
	conn := make(chan struct{}, 1)
	return func(ctx context.Context, acquired func()) error {
		select {
		case conn <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		acquired()
		time.Sleep(100 * ms)
		<-conn
		return nil
	}
}

func TestASlowServerDoesNotSlowTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := load.Start(time.Minute).Run(t.Context(), load.Even(load.Steady(100, 100*ms)), oneAtATime())
		for i, r := range results {
			queued := time.Duration(i) * 90 * ms
			if r.Lag() != 0 || r.Wait() != queued || r.Latency() != queued+100*ms {
				t.Errorf("request %d: %+v", i, r)
			}
		}
		if median := results.Quantile(0.5, load.Result.Latency); len(results) != 10 || median != 460*ms {
			t.Errorf("%d results with a median of %v", len(results), median)
		}
	})
}

func TestLatencyAndDeadlineCountFromThePlannedStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := load.Start(time.Second)
		time.Sleep(300 * ms)
		r := g.Run(t.Context(), load.Burst(1), func(ctx context.Context, _ func()) error {
			<-ctx.Done()
			return ctx.Err()
		})[0]
		if r.Lag() != 300*ms || r.Latency() != time.Second || r.HadConn || !errors.Is(r.Err, context.DeadlineExceeded) {
			t.Errorf("%+v", r)
		}
	})
}

func TestCancellingSendsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*ms)
		defer cancel()
		if results := load.Start(time.Second).Run(ctx, load.Even(load.Steady(1, time.Hour)), oneAtATime()); len(results) != 3 {
			t.Errorf("%d requests were sent, want 3", len(results))
		}
	})
}

func TestCallersPauseBetweenRequestsAndStopOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first sync.Once
		results := load.Start(time.Second).Callers(t.Context(), 3, 50*ms, time.Second, func(context.Context, func()) (err error) {
			first.Do(func() { err = errors.New("the first fails") })
			time.Sleep(50 * ms)
			return err
		})
		if len(results.Served()) != 29 || len(results.Failed()) != 1 || results.Max(load.Result.End) != 950*ms {
			t.Errorf("%+v", results)
		}
	})
}
