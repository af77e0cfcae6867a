package main

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/sqlsuite"
)

func BenchmarkSQLMariaDB(b *testing.B) {
	db := newServer(b).newDatabase(b)
	sqlsuite.Bench(b, db.Connector(db.Addr, false), db.Echo)
}

func BenchmarkSQLMariaDBPaired(b *testing.B) {
	db := newServer(b).newDatabase(b)
	sqlsuite.BenchPaired(b, db.Connector(db.Addr, false), db.Echo)
}

const conns = 16

// A trial is one run of a fault, on connections that are all open, through a proxy.
type trial struct {
	*testing.B
	sqlsuite.Database
	proxy *faultproxy.Proxy
	db    *sql.DB
}

// Each run takes seconds and reports its own figures: use -benchtime 1x.
func BenchmarkSQLMariaDBFaults(b *testing.B) {
	s := newServer(b)
	for _, fault := range []struct {
		name string
		play func(trial)
	}{{"killed", killed}, {"outage", outage}, {"overload", overload}} {
		for _, subject := range []sqlsuite.Subject{sqlsuite.Plain, sqlsuite.Pooled} {
			b.Run("fault="+fault.name+"/pool="+subject.Name, func(b *testing.B) {
				for b.Loop() {
					t := trial{B: b, Database: s.newDatabase(b), proxy: faultproxy.New(b, s.Addr())}
					t.db = subject.Open(b, t.Connector(t.proxy.Addr(), false), conns)
					load.Start(time.Minute).Run(b.Context(), load.Burst(conns), t.sleep(0.2))
					t.proxy.ResetCounts()
					fault.play(t)
					ok(b, t.db.Close())
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func (t trial) sleep(seconds float64) load.Request {
	return func(ctx context.Context, _ func()) error {
		_, err := t.db.ExecContext(ctx, t.Sleep, seconds)
		return err
	}
}

// All sessions are killed while idle, and as many queries come 50 ms later.
func killed(t trial) {
	t.Kill()
	time.Sleep(50 * time.Millisecond)
	results := load.Start(5*time.Second).Run(t.Context(), load.Burst(conns), t.sleep(0.01))
	t.ReportMetric(float64(len(results.Failed())), "failed")
}

// The server refuses for 5 s, while 64 callers retry.
func outage(t trial) {
	const lasts = 5 * time.Second
	t.proxy.Refuse()
	t.proxy.Cut()
	g := load.Start(time.Second)
	done := make(chan load.Results)
	go func() { done <- g.Callers(t.Context(), 64, 10*time.Millisecond, lasts+time.Second, t.sleep(0)) }()
	g.SleepUntil(t.Context(), lasts)
	dials := t.proxy.Counts().Dials
	t.proxy.Restore()
	back := g.Now()
	results := <-done
	t.ReportMetric(float64(dials), "dials")
	t.ReportMetric((results.Served().Min(load.Result.End)-back).Seconds()*1000, "ms-to-serve")
	t.ReportMetric(float64(len(results.PlannedIn(back, time.Hour).Failed())), "failed-later")
}

// Twice the capacity is offered, in 20 ms queries with 200 ms deadlines.
func overload(t trial) {
	const query, lasts = 0.02, 5 * time.Second
	const capacity = conns / query
	results := load.Start(200*time.Millisecond).Run(t.Context(), load.Even(load.Steady(2*capacity, lasts)), t.sleep(query))
	t.ReportMetric(100*float64(len(results.Served().EndedIn(0, lasts)))/(capacity*lasts.Seconds()), "%-of-capacity")
	t.ReportMetric(float64(t.proxy.Counts().Dials), "dials")
}
