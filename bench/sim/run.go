package sim

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

const limitsEvery = 250 * time.Millisecond

// An outcome is what one kind of pool made of one scenario.
type outcome struct {
	scenario
	results load.Results // after the lead-in
	changes []change
	limits  [][]int // each pool's, at every limitsEvery
}

// throughput is in requests served a second.
func (o outcome) throughput(from, to time.Duration) float64 {
	served := 0
	for i := range o.results {
		if r := &o.results[i]; r.Err == nil && from <= r.Ended && r.Ended < to {
			served++
		}
	}
	return float64(served) / (to - from).Seconds()
}

func (s scenario) run(t *testing.T, open opener) (o outcome) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		// A bubble begins on a round second, and the controller's swing follows the clock.
		time.Sleep(scale(time.Minute, random(s.seed, 3).Float64()))
		server, generator := newServer(s), load.Start(cmp.Or(s.deadline, time.Hour))
		pools, requests := make([]subject, max(1, s.pools)), []load.Request{}
		for i := range pools {
			pools[i] = open(t, server, i)
			defer pools[i].close()
			requests = append(requests, s.requestOn(server, pools[i]))
		}

		var sending sync.WaitGroup
		results := make([]load.Results, len(pools))
		if s.callers == 0 {
			sending.Go(func() { results[0] = generator.Run(t.Context(), s.trace, spreadOver(requests, s.seed)) })
		} else {
			for i, request := range requests {
				sending.Go(func() { results[i] = generator.Callers(t.Context(), s.callers, 0, s.lasts, request) })
			}
		}
		for at := time.Duration(0); at <= s.lasts && generator.SleepUntil(t.Context(), at); at += limitsEvery {
			limits := make([]int, len(pools))
			for i, p := range pools {
				limits[i] = p.limit()
			}
			o.limits = append(o.limits, limits)
		}
		sending.Wait()
		o.results = slices.Concat(results...)
		generator.SleepUntil(t.Context(), s.lasts)
		if s.deadline == 0 {
			if failed := o.results.Failed(); len(failed) > 0 {
				t.Fatalf("%d requests failed, the first with %v", len(failed), failed[0].Err)
			}
		}
		server.mu.Lock()
		defer server.mu.Unlock()
		o.scenario, o.results, o.changes = s, o.results.PlannedIn(leadIn, s.lasts), slices.Clone(server.changes)
	})
	return o
}

func (s scenario) requestOn(server *server, p subject) load.Request {
	if s.request != nil {
		return s.request(server, p)
	}
	return func(ctx context.Context, acquired func()) error {
		work, spared := server.draw()
		end, err := p.acquire(ctx)
		if err != nil {
			return err
		}
		acquired()
		err = server.serve(ctx, work, spared)
		end(err)
		return err
	}
}

// spreadOver sends each request to one of the pools, at random.
func spreadOver(requests []load.Request, seed uint64) load.Request {
	if len(requests) == 1 {
		return requests[0]
	}
	var mu sync.Mutex
	choices := random(seed, 4)
	return func(ctx context.Context, acquired func()) error {
		mu.Lock()
		request := requests[choices.IntN(len(requests))]
		mu.Unlock()
		return request(ctx, acquired)
	}
}
