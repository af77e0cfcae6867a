package scenario

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

// This file has the scenarios in which callers run out of time.

type overload struct {
	conns                  int
	times                  float64 // the capacity offered
	query, deadline, lasts time.Duration
}

var overloadVariants = variants{
	Base:  overload{conns: 16, times: 2, query: 20 * ms, deadline: 200 * ms, lasts: 8 * sec},
	Small: overload{conns: 4, times: 5, query: 10 * ms, deadline: 60 * ms, lasts: 4 * sec},
	Large: overload{conns: 48, times: 1.5, query: 100 * ms, deadline: 700 * ms, lasts: 8 * sec},
	Brief: overload{conns: 4, times: 3, query: 100 * ms, deadline: 600 * ms, lasts: 3 * sec},
}

func (s overload) String() string {
	return fmt.Sprintf("%g times the capacity offered for %v; %v queries, %v deadlines", s.times, s.lasts, s.query, s.deadline)
}
func (s overload) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (s overload) lines() []Line {
	const destroyedOf16 = 50
	lines := []Line{atLeast(Goodput, 90), atMost(Destroyed, math.Floor(destroyedOf16*float64(s.conns)/16)), atMost(FailedBelow, 0)}
	// Callers are served in order until the first of them fails, which must be within a tenth of the run.
	if onset := float64(s.deadline) * s.times / (s.times - 1); onset > float64(s.lasts)/10 {
		return append(lines, shown(OverUnloaded50), shown(OverUnloaded90))
	}
	return append(lines, atMost(OverUnloaded50, 1.5), atMost(OverUnloaded90, 3))
}

// The capacity leaves nothing for the round trip, so no pool can quite reach it.
func (s overload) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	statement, capacity := subject.Sleep(s.query), float64(s.conns)/s.query.Seconds()
	below := r.play(load.Start(s.deadline), load.Even(load.Steady(0.8*capacity, s.lasts/3)), statement)
	before := r.pool.Counts().Destroyed()
	above := r.play(load.Start(s.deadline), load.Even(load.Steady(s.times*capacity, s.lasts)), statement)

	r.figures[FailedBelow] = size(below.Failed())
	// Nothing can end in the first query's time.
	r.figures[Goodput] = 100 * size(above.Served().EndedIn(s.query, s.query+s.lasts)) / (capacity * s.lasts.Seconds())
	unloaded := float64(below.Served().Quantile(0.5, load.Result.Latency))
	r.figures[OverUnloaded50] = float64(above.Served().Quantile(0.5, load.Result.Latency)) / unloaded
	r.figures[OverUnloaded90] = float64(above.Served().Quantile(0.9, load.Result.Latency)) / unloaded
	r.figures[Destroyed] = float64(r.pool.Counts().Destroyed() - before)
	return nil
}

// In besideBatch, order of arrival just serves the API in time.
type besideBatch struct {
	conns                  int
	batch, deadline, lasts time.Duration
	rate                   float64
}

var besideBatchVariants = variants{
	Base:  besideBatch{conns: 10, batch: 300 * ms, deadline: 500 * ms, lasts: 10 * sec, rate: 20},
	Small: besideBatch{conns: 4, batch: 100 * ms, deadline: 200 * ms, lasts: 5 * sec, rate: 10},
	Large: besideBatch{conns: 48, batch: 500 * ms, deadline: 800 * ms, lasts: 10 * sec, rate: 100},
	Brief: besideBatch{conns: 4, batch: 300 * ms, deadline: 800 * ms, lasts: 3 * sec, rate: 10},
}

const apiQuery = 20 * ms

func (s besideBatch) String() string {
	return fmt.Sprintf("%d workers loop on %v with no deadline, beside %.0f requests/s of %v with %v", 2*s.conns, s.batch, s.rate, apiQuery, s.deadline)
}
func (s besideBatch) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (s besideBatch) lines() []Line {
	return []Line{atMost(Failed, math.Floor(s.rate*s.lasts.Seconds()/5))}
}

func (s besideBatch) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	// Queries of one length would all end together.
	var sent atomic.Uint64
	batch := func(ctx context.Context, acquired func()) error {
		extra := time.Duration(rand.New(rand.NewPCG(sent.Add(1), 0)).Int64N(int64(s.batch * 2 / 3))) //nolint:gosec // The runs must be repeatable.
		return r.request(subject.Sleep(s.batch*2/3+extra.Round(ms)))(ctx, acquired)
	}
	defer meanwhile(func() load.Results { return load.Start(patient).Callers(r.ctx, 2*s.conns, 0, s.lasts, batch) })()
	r.figures[Failed] = size(r.play(load.Start(s.deadline), load.Even(load.Steady(s.rate, s.lasts)), subject.Sleep(apiQuery)).Failed())
	return nil
}

type timeouts struct {
	conns, callers  int
	deadline, lasts time.Duration
	healthyRate     float64
}

var timeoutsVariants = variants{
	Base:  timeouts{conns: 16, callers: 64, deadline: 50 * ms, lasts: 5 * sec, healthyRate: 50},
	Small: timeouts{conns: 4, callers: 8, deadline: 20 * ms, lasts: 3 * sec, healthyRate: 20},
	Large: timeouts{conns: 48, callers: 200, deadline: 250 * ms, lasts: 6 * sec, healthyRate: 200},
	Brief: timeouts{conns: 4, callers: 8, deadline: 200 * ms, lasts: 2 * sec, healthyRate: 10},
}

func (s timeouts) String() string {
	return fmt.Sprintf("%d callers whose queries always time out after %v, beside %.0f healthy requests/s", s.callers, s.deadline, s.healthyRate)
}

func (s timeouts) settings() subject.Settings {
	return subject.Settings{MaxConns: s.conns, KeepOnCancel: true}
}

func (timeouts) lines() []Line {
	return []Line{shown(TimedOut), atMost(DialRate, 5), atMost(FailedHealthy, 0)}
}

func (s timeouts) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	slow := meanwhile(func() load.Results {
		return load.Start(s.deadline).Callers(r.ctx, s.callers, 0, s.lasts, r.request(subject.Sleep(patient)))
	})
	healthy := r.play(load.Start(20*s.deadline), load.Even(load.Steady(s.healthyRate, s.lasts)), quickQuery)
	r.figures[TimedOut] = size(slow().Failed().Where(func(r load.Result) bool { return r.HadConn }))
	r.figures[DialRate], r.figures[FailedHealthy] = r.dials()/s.lasts.Seconds(), size(healthy.Failed())
	return nil
}
