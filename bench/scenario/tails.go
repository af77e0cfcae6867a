package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

// This file has the scenarios in which nothing is broken, and a pool's own
// dials and pings make the tail of the latency.

// spike is HikariCP's spike demand test.
type spike struct {
	open, requests int
	dial, query    time.Duration
}

var spikeVariants = variants{
	Base:  spike{open: 5, requests: 50, dial: 150 * ms, query: 2 * ms},
	Small: spike{open: 2, requests: 12, dial: 250 * ms, query: 5 * ms},
	Large: spike{open: 12, requests: 120, dial: 400 * ms, query: 4 * ms},
	Brief: spike{open: 4, requests: 20, dial: sec, query: 2 * ms},
}

func (s spike) String() string {
	return fmt.Sprintf("%d requests at once on %d connections; %v dials, %v queries", s.requests, s.open, s.dial, s.query)
}
func (s spike) settings() subject.Settings { return subject.Settings{MaxConns: s.requests} }

func (s spike) lines() []Line {
	return []Line{atMost(Failed, 0), rivalOver(Worst, 5), atMost(OpenAfter, float64(s.open+3))}
}

func (s spike) run(r *rig) error {
	r.network.SetDialDelay(s.dial)
	if err := r.warm(s.open); err != nil {
		return err
	}
	results := r.play(load.Start(patient), load.Burst(s.requests), subject.Sleep(s.query))
	r.pause(100 * ms) // for the proxy to count the last dials
	r.figures[Failed], r.figures[Worst] = size(results.Failed()), inMillis(results.Max(load.Result.Latency))
	r.figures[OpenAfter] = float64(s.open) + r.dials()
	return nil
}

type lifetime struct {
	conns                    int
	rate                     float64
	life, dial, query, lasts time.Duration
}

var lifetimeVariants = variants{
	Base:  lifetime{conns: 16, rate: 1000, life: 2 * sec, dial: 30 * ms, query: 2 * ms, lasts: 10 * sec},
	Small: lifetime{conns: 4, rate: 300, life: sec, dial: 60 * ms, query: ms, lasts: 6 * sec},
	Large: lifetime{conns: 48, rate: 1200, life: 4 * sec, dial: 100 * ms, query: 15 * ms, lasts: 13 * sec},
	Brief: lifetime{conns: 4, rate: 10, life: 3 * sec, dial: 100 * ms, query: ms, lasts: 3500 * ms},
}

func (s lifetime) String() string {
	return fmt.Sprintf("%v lifetime, %v dials; %.0f/s of %v for %v", s.life, s.dial, s.rate, s.query, s.lasts)
}

func (s lifetime) settings() subject.Settings {
	return subject.Settings{MaxConns: s.conns, Lifetime: s.life}
}

func (lifetime) lines() []Line {
	return []Line{atMost(Failed, 0), rivalOver(SlowAcquires, 20), shown(FoundEmpty), shown(P99), shown(Dials)}
}

func (s lifetime) run(r *rig) error {
	r.network.SetDialDelay(s.dial)
	if err := r.warm(s.conns); err != nil {
		return err
	}
	before := r.pool.Counts()
	r.recordTail(r.play(load.Start(patient), load.Even(load.Steady(s.rate, s.lasts)), subject.Sleep(s.query)), before)
	return nil
}

func (r *rig) recordTail(results load.Results, before subject.Counts) {
	r.figures[FoundEmpty] = float64(r.pool.Counts().FoundEmpty - before.FoundEmpty)
	r.figures[Failed], r.figures[SlowAcquires] = size(results.Failed()), slowAcquires(results)
	r.figures[P99], r.figures[Dials] = inMillis(results.Quantile(0.99, load.Result.Latency)), r.dials()
}

type ramp struct {
	conns       int
	load        load.Phase
	dial, query time.Duration
}

var rampVariants = variants{
	Base:  ramp{conns: 16, load: load.Phase{From: 100, To: 2000, Lasts: 10 * sec}, dial: 20 * ms, query: 4 * ms},
	Small: ramp{conns: 8, load: load.Phase{From: 20, To: 200, Lasts: 6 * sec}, dial: 50 * ms, query: 30 * ms},
	Large: ramp{conns: 48, load: load.Phase{From: 30, To: 900, Lasts: 15 * sec}, dial: 40 * ms, query: 40 * ms},
	Brief: ramp{conns: 16, load: load.Phase{From: 2, To: 12, Lasts: 4 * sec}, dial: 20 * ms, query: 450 * ms},
}

func (s ramp) String() string {
	return fmt.Sprintf("Ramp from %.0f to %.0f/s in %v; %v dials, %v queries", s.load.From, s.load.To, s.load.Lasts, s.dial, s.query)
}

func (s ramp) settings() subject.Settings {
	return subject.Settings{MaxConns: s.conns, Watermarks: true}
}

func (s ramp) lines() []Line {
	return []Line{atMost(Failed, 0), atMost(SlowAcquires, float64(max(1, s.conns/16))), shown(FoundEmpty), shown(P99), shown(Dials)}
}

// The ramp starts from a pool that has settled at the first rate.
func (s ramp) run(r *rig) error {
	const settling = sec
	r.network.SetDialDelay(s.dial)
	g := load.Start(patient)
	settled := meanwhile(func() subject.Counts {
		g.SleepUntil(r.ctx, settling)
		return r.pool.Counts()
	})
	results := r.play(g, load.Even(load.Steady(s.load.From, settling), s.load), subject.Sleep(s.query))
	r.recordTail(results.PlannedIn(settling, settling+s.load.Lasts), settled())
	return nil
}

type sparse struct {
	conns, queries              int
	every, roundTrip, heartbeat time.Duration
}

var sparseVariants = variants{
	Base:  sparse{conns: 16, queries: 7, every: 1100 * ms, roundTrip: 2 * ms, heartbeat: 30 * sec},
	Small: sparse{conns: 1, queries: 5, every: 1500 * ms, roundTrip: 20 * ms, heartbeat: 2 * sec},
	Large: sparse{conns: 64, queries: 5, every: 3 * sec, roundTrip: 5 * ms, heartbeat: 2 * sec},
	Brief: sparse{conns: 4, queries: 2, every: 1100 * ms, roundTrip: 2 * ms, heartbeat: 30 * sec},
}

func (s sparse) String() string {
	return fmt.Sprintf("One query every %v, %v round trip", s.every, s.roundTrip)
}

func (s sparse) settings() subject.Settings {
	return subject.Settings{MaxConns: s.conns, Heartbeat: s.heartbeat}
}

func (sparse) lines() []Line {
	return []Line{atMost(Failed, 0), atMost(OverBare, 1.15), shown(RoundTrips)}
}

// The bare connection's queries fall between the pool's, so that both meet a machine equally cold.
func (s sparse) run(r *rig) error {
	bare, err := pgx.ConnectConfig(r.ctx, r.connConfig)
	if err != nil {
		return err
	}
	defer func() { _ = bare.Close(r.ctx) }() // it has nothing left to lose
	if err := r.warm(1); err != nil {
		return err
	}
	r.network.SetLatency(s.roundTrip)

	var pooledAt, bareAt load.Trace
	for at := s.every; len(pooledAt) < s.queries; at += s.every {
		pooledAt, bareAt = append(pooledAt, at), append(bareAt, at-s.every/2)
	}
	g := load.Start(patient)
	bareResults := meanwhile(func() load.Results {
		return g.Run(r.ctx, bareAt, func(ctx context.Context, _ func()) error {
			_, err := bare.Exec(ctx, quickQuery)
			return err
		})
	})
	pooled, unpooled := r.play(g, pooledAt, quickQuery), bareResults()
	if len(unpooled.Failed()) > 0 {
		return errors.Join(errors.New("the bare connection failed"), unpooled.Failed()[0].Err)
	}
	// The generator's own lateness would be a good part of so short a time.
	took := func(r load.Result) time.Duration { return r.Ended - r.Started }
	r.figures[Failed], r.figures[OverBare] = size(pooled.Failed()), float64(pooled.Quantile(0.5, took))/float64(unpooled.Quantile(0.5, took))
	r.figures[RoundTrips] = float64(r.network.Counts().RoundTrips-s.queries) / float64(s.queries)
	return nil
}
