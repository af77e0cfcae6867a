package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

const (
	quickQuery = "select 1"
	// patient is the deadline of requests that are not about deadlines.
	patient = 30 * sec
)

// A rig is what one run has to work with.
type rig struct {
	ctx     context.Context
	server  *testserver.Postgres
	login   testserver.Login
	network network
	// limitRole has the server refuse more than n of the pool's connections.
	limitRole  func(n int) error
	connConfig *pgx.ConnConfig // through the network
	pool       subject.Pool
	figures    Figures
}

// A network lies between a pool and its server. It is a [faultproxy.Proxy], or a stand-in
// with which a scenario's test runs in virtual time.
type network interface {
	SetDialDelay(time.Duration)
	SetLatency(roundTrip time.Duration)
	SilenceOpen()
	Refuse()
	Restore()
	Cut()
	Counts() faultproxy.Counts
	ResetCounts()
}

// hold takes n connections, and runs a statement on each.
func (r *rig) hold(n int, statement string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(r.ctx, patient)
	defer cancel()
	if release, err = subject.HoldMany(ctx, r.pool, n, statement); err != nil {
		return nil, fmt.Errorf("taking %d connections: %w", n, err)
	}
	return release, nil
}

// warm leaves n connections idle and just used, and starts the dial count afresh.
func (r *rig) warm(n int) error {
	// Twice, since the first to open may have waited long for the last.
	for range 2 {
		if err := r.onEach(n, quickQuery); err != nil {
			return err
		}
	}
	r.network.ResetCounts()
	return nil
}

func (r *rig) onEach(n int, statement string) error {
	release, err := r.hold(n, statement)
	if err == nil {
		release()
	}
	return err
}

func (r *rig) request(statement string) load.Request {
	return func(ctx context.Context, acquired func()) error { return r.pool.Exec(ctx, statement, acquired) }
}

// play sends a statement at each time of a trace.
func (r *rig) play(g load.Generator, trace load.Trace, statement string) load.Results {
	return r.send(g, trace, r.request(statement))
}

func (r *rig) send(g load.Generator, trace load.Trace, request load.Request) load.Results {
	results := g.Run(r.ctx, trace, request)
	r.figures[Lag] = max(r.figures[Lag], inMillis(results.Max(load.Result.Lag)))
	return results
}

func (r *rig) pause(d time.Duration) { load.Start(0).SleepUntil(r.ctx, d) }

func (r *rig) dials() float64 { return float64(r.network.Counts().Dials) }

// tearDown cuts the network first, or a pool with silent connections would be
// long in closing. It fails if the run was interrupted.
func (r *rig) tearDown() error {
	r.network.Refuse()
	r.network.Cut()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ctx), patient)
	defer cancel()
	_ = r.pool.Shutdown(ctx) // database/sql reports each connection that was cut
	_, err := r.login.KillBackends()
	return errors.Join(r.ctx.Err(), ctx.Err(), err)
}

// meanwhile runs f beside the caller, and returns a function that waits for its result.
func meanwhile[T any](f func() T) (wait func() T) {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return func() T { return <-done }
}
