package sim

import (
	"context"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

var showEvents = flag.Bool("events", false, "log the controller's events")

// An outcome is what one pool made of one scenario.
type outcome struct {
	scenario
	results load.Results // after the lead-in
	changes []change
	limit   int // at the end
}

func (s scenario) run(t *testing.T, open opener) (o outcome) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server, generator := newServer(s), load.Start(time.Hour)
		p := open(t, server)
		defer p.close()
		request := func(ctx context.Context, acquired func()) error {
			work := server.draw()
			release, err := p.acquire(ctx)
			if err != nil {
				return err
			}
			acquired()
			server.serve(work)
			release()
			return nil
		}
		var results load.Results
		if s.callers > 0 {
			results = generator.Callers(t.Context(), s.callers, 0, s.lasts, request)
		} else {
			results = generator.Run(t.Context(), s.trace, request)
		}
		generator.SleepUntil(t.Context(), s.lasts)
		if failed := results.Failed(); len(failed) > 0 {
			t.Fatalf("%d requests failed, the first with %v", len(failed), failed[0].Err)
		}
		limit := p.limit()
		server.mu.Lock()
		defer server.mu.Unlock()
		o = outcome{s, results.PlannedIn(leadIn, s.lasts), slices.Clone(server.changes), limit}
	})
	return o
}

// waits counts the acquires that took any time at all.
func (o outcome) waits() int {
	return len(o.results.Where(func(r load.Result) bool { return r.Wait() > 0 }))
}

func (o outcome) peak() (open int) {
	for _, c := range o.changes {
		open = max(open, c.open)
	}
	return open
}

func (o outcome) openAt(at time.Duration) (open int) {
	for _, c := range o.changes {
		if c.at <= at {
			open = c.open
		}
	}
	return open
}

func (o outcome) connectionSeconds() (sum float64) {
	for _, c := range o.changes {
		if remaining := max(0, o.lasts-max(c.at, leadIn)).Seconds(); c.closed {
			sum -= remaining
		} else {
			sum += remaining
		}
	}
	return sum
}

// churn counts the dials and closes after the time allowed for settling.
func (o outcome) churn() (n int) {
	for _, c := range o.changes {
		if c.at > o.settled && c.at <= o.lasts {
			n++
		}
	}
	return n
}

// throughput is in requests a second, after settling.
func (o outcome) throughput() float64 {
	return float64(len(o.results.EndedIn(o.settled, o.lasts))) / (o.lasts - o.settled).Seconds()
}
