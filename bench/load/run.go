package load

import (
	"context"
	"sync"
	"time"
)

// A Request does one unit of work. It calls acquired once it has a connection.
type Request func(ctx context.Context, acquired func()) error

// A Generator sends requests, and times them all from one origin.
type Generator struct {
	// Origin is the time 0 of the trace and the results.
	Origin time.Time
	// Timeout sets each request's deadline, from its planned start.
	Timeout time.Duration
}

// Start returns a generator whose origin is now.
func Start(timeout time.Duration) Generator { return Generator{time.Now(), timeout} }

// Now returns the time since the origin.
func (g Generator) Now() time.Duration { return time.Since(g.Origin) }

// SleepUntil waits for a time since the origin, and says whether ctx has lasted.
func (g Generator) SleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - g.Now(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Run plays the trace, a goroutine a request, and returns once all have ended.
// If ctx ends first, the rest are not sent.
func (g Generator) Run(ctx context.Context, trace Trace, request Request) Results {
	results := make(Results, len(trace))
	var running sync.WaitGroup
	sent := 0
	for i, planned := range trace {
		if !g.SleepUntil(ctx, planned) {
			break
		}
		sent++
		running.Go(func() { results[i] = g.send(ctx, planned, request) })
	}
	running.Wait()
	return results[:sent]
}

// Callers is the closed loop, for load that is defined by its callers: each of
// n sends a request, pauses, and sends the next, until a time since the origin.
func (g Generator) Callers(ctx context.Context, n int, pause, until time.Duration, request Request) Results {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		results Results
	)
	for range n {
		running.Go(func() {
			for at := g.Now(); at < until && g.SleepUntil(ctx, at); at = g.Now() + pause {
				result := g.send(ctx, at, request)
				mu.Lock()
				results = append(results, result)
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return results
}

func (g Generator) send(ctx context.Context, planned time.Duration, request Request) Result {
	ctx, cancel := context.WithDeadline(ctx, g.Origin.Add(planned+g.Timeout))
	defer cancel()
	r := Result{Planned: planned, Started: g.Now()}
	r.Err = request(ctx, func() { r.Acquired, r.HadConn = g.Now(), true })
	r.Ended = g.Now()
	if !r.HadConn {
		r.Acquired = r.Ended
	}
	return r
}
