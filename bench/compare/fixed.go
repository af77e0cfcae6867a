package compare

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
)

// Find returns the workload of a seed, with or without [PriorityPrefix] or [RequestsPrefix], or the fixed one of that name.
func Find(name string) (Workload, error) {
	if seed, err := strconv.ParseUint(name, 10, 64); err == nil {
		return Random(seed), nil
	}
	if seed, err := strconv.ParseUint(strings.TrimPrefix(name, PriorityPrefix), 10, 64); err == nil {
		return RandomWithPriorities(seed), nil
	}
	if seed, err := strconv.ParseUint(strings.TrimPrefix(name, RequestsPrefix), 10, 64); err == nil {
		return RandomWithRequests(seed), nil
	}
	for _, w := range Fixed() {
		if w.Name == name {
			return w, nil
		}
	}
	return Workload{}, fmt.Errorf("no workload is called %q", name)
}

// Fixed returns the workloads in which a pool is known to be able to do harm, and
// those of the overload targets. Each is there twice: sql/ before its name is for sqlpool.
func Fixed() (all []Workload) {
	for _, w := range slices.Concat(queueWorkloads(), overloadWorkloads(), requestWorkloads(), priorityWorkloads(), dialWorkloads(), failoverWorkloads(), breakerWorkloads()) {
		if w.Server.RoundTrip == 0 {
			w.Server.RoundTrip = nearby
		}
		if w.Server.DialTime == 0 {
			w.Server.DialTime = 5 * ms
		}
		sql := w
		sql.Name, sql.Pool.SQL = "sql/"+w.Name, true
		w.Targets = slices.Concat(w.Targets, w.DropInTargets)
		all = append(all, w, sql)
	}
	return all
}

const nearby = ms / 5

// steady is a rate of calls a second, at random times.
func steady(rate float64, from, to time.Duration) []Arrivals {
	return []Arrivals{{From: from, To: to, Calls: int(rate * (to - from).Seconds())}}
}

func even(calls int, from, to time.Duration) []Arrivals {
	return []Arrivals{{From: from, To: to, Calls: calls, Even: true}}
}

var (
	warm10     = Settings{Size: 10, Warm: true}
	warmPreset = Settings{Size: preset.MaxConns, Preset: true, Warm: true}
)

func queueWorkloads() []Workload {
	return []Workload{{
		Name: "queue/api-beside-batch", Pool: warm10, Duration: 60 * second,
		Classes: []Class{
			{Name: "batch", Workers: 20, Hold: 300 * ms, Sigma: 0.2},
			{Name: "api", Arrivals: steady(20, 0, 60*second), Hold: 20 * ms, Limit: Deadline, Allowance: 500 * ms},
		},
	}, {
		Name: "queue/stuck-queries", Pool: warm10, Duration: 30 * second,
		Classes: []Class{{Name: "workers", Workers: 300, Hold: 20 * ms, StuckShare: 0.002, Limit: Deadline, Allowance: second}},
	}, {
		Name: "queue/deadline-on-acquire", Pool: warm10, Duration: 300 * second,
		Classes: []Class{{Name: "workers", Workers: 25, Hold: 2 * second, Sigma: 0.1, Limit: AcquireDeadline, Allowance: 5 * second}},
	}, {
		Name: "queue/retry-storm", Pool: warmPreset, Server: fakepg.Behaviour{Cores: 20}, Duration: 30 * second,
		Classes: []Class{{
			Name: "clients", Arrivals: slices.Concat(steady(700, 0, 30*second), steady(800, 3*second, 13*second)),
			Hold: 20 * ms, Limit: Cancel, Allowance: second, Tries: 3,
		}},
		Targets: []Target{failShareAtMost(0, 18*second, 0.01)},
	}}
}

func overloadWorkloads() (all []Workload) {
	const hold, duration = 20 * ms, 10 * second
	names := map[Limit]string{Deadline: "deadline", Cancel: "cancel"}
	unloaded := hold + nearby
	capacity := float64(warm10.Size) / unloaded.Seconds()
	for _, load := range []float64{2, 5} {
		for _, limit := range []Limit{Deadline, Cancel} {
			all = append(all, Workload{
				Name: fmt.Sprintf("overload/%gx-%s", load, names[limit]),
				Pool: warm10, Duration: duration,
				Classes: []Class{{Name: "callers", Arrivals: steady(load*capacity, 0, duration), Hold: hold, Limit: limit, Allowance: 250 * ms}},
				Targets: []Target{
					latencyAtMost(0, 0.5, scale(unloaded, 1.5)), latencyAtMost(0, 0.9, 3*unloaded),
					serveAtLeast(0, int(0.95*capacity*duration.Seconds())),
				},
			})
		}
	}
	// In order of arrival, each of these workers is served in 0.6 s.
	for _, limit := range []Limit{Deadline, Cancel} {
		all = append(all, Workload{
			Name: "overload/stall-" + names[limit], Pool: warm10, Duration: 25 * second,
			Classes: []Class{{Name: "workers", Workers: 300, Hold: hold, Limit: limit, Allowance: second}},
			Faults:  []Fault{locked.during(5*second, 3*second)},
			Targets: []Target{failShareAtMost(0, 13*second, 0.001)},
		})
	}
	return all
}

func dialWorkloads() []Workload {
	lostCancels := func(name string, lost Fault) Workload {
		return Workload{
			Name: name, Pool: Settings{Size: 8, Warm: true}, Duration: 12 * second,
			Classes: []Class{{Name: "callers", Arrivals: steady(100, 0, 12*second), Hold: 5 * ms, Limit: Deadline, Allowance: 300 * ms}},
			Faults:  []Fault{lost.during(0, forever), locked.during(second, 7*second)},
			Targets: []Target{backendsAtMost(16)},
		}
	}
	// Whether a burst meets the harm depends on which of its dials are refused.
	var flakyBursts []Workload
	for seed := range uint64(8) {
		flakyBursts = append(flakyBursts, Workload{
			Name: fmt.Sprint("dials/flaky-cold-burst-", seed+1), Seed: seed + 1,
			Pool: Settings{Size: 16}, Server: fakepg.Behaviour{RoundTrip: 20 * ms}, Duration: 2 * second,
			Classes: []Class{{Name: "burst", Arrivals: even(200, 0, 0), Hold: 50 * ms, Limit: Deadline, Allowance: 5 * second}},
			Faults:  []Fault{flakyDials(0.25).during(0, forever)},
		})
	}
	return append(flakyBursts, []Workload{{
		// The hasty caller's timeout costs a connection, whose replacement is refused.
		Name: "dials/one-refused", Pool: Settings{Size: 8, Warm: true}, Duration: 40 * second,
		Classes: []Class{
			{Name: "jobs", Arrivals: even(100, ms, ms), Hold: 3 * second},
			{Name: "hasty", Arrivals: even(1, 0, 0), Hold: 3 * second, Limit: Deadline, Allowance: 1500 * ms},
		},
		Faults:  []Fault{oneRefusal.during(second, 0)},
		Targets: []Target{failAtMost(0, 1)},
	}, lostCancels("dials/cancels-dropped", droppedCancels), lostCancels("dials/cancels-unanswered", unansweredCancels), {
		// The backends that were left first are still there when their 15 s are over.
		Name: "dials/cancels-dropped-for-long", Pool: Settings{Size: 2}, Duration: 120 * second,
		Classes: []Class{{Name: "sparse", Arrivals: even(45, 0, 120*second), Hold: 200 * ms, Limit: Deadline, Allowance: second}},
		Faults:  []Fault{droppedCancels.during(0, forever), locked.during(10*second, 100*second)},
	}, {
		Name: "dials/sparse-in-the-dark", Pool: Settings{Size: 32, Keywords: "connect_timeout=5"}, Duration: 60 * second,
		Classes: []Class{{Name: "sparse", Arrivals: even(40, 0, 60*second), Hold: 100 * ms, Limit: Deadline, Allowance: 4500 * ms}},
		Faults:  []Fault{dark.during(4*second, 50*second)},
	}, {
		// Every slot has a hung dial, and no dial has shown how long one takes.
		Name: "dials/first-ones-hang", Pool: Settings{Size: 4}, Duration: 10 * second,
		Classes: []Class{
			{Name: "patient", Arrivals: even(2, 0, 0), Hold: 5 * ms, Limit: Deadline, Allowance: 30 * second},
			{Name: "hasty", Arrivals: even(100, ms, 10*second), Hold: 5 * ms, Limit: Deadline, Allowance: second},
		},
		Faults:  []Fault{hungDials.during(0, 500*ms)},
		Targets: []Target{failAtMost(0, 0), failShareAtMost(1, 2*second, 0)},
	}, {
		// The dial that replaces the only connection is far slower than the first, but works.
		Name: "dials/sole-one-turns-slow", Pool: Settings{Size: 1, Warm: true}, Duration: 12 * second,
		Classes: []Class{{Name: "callers", Arrivals: even(120, 0, 12*second), Hold: 5 * ms, Limit: Deadline, Allowance: 500 * ms}},
		Faults:  []Fault{slowDials(3*second).during(second, forever), killed.during(1050*ms, 0)},
		Targets: []Target{dialsAtMost(2), failShareAtMost(0, 5500*ms, 0)},
	}, {
		// database/sql dials for a backlog one caller at a time, so most of these outlast the outage.
		Name: "dials/backlog-in-an-outage", Pool: Settings{Size: 3, Warm: true}, Server: fakepg.Behaviour{DialTime: 140 * ms}, Duration: 10 * second,
		Classes: []Class{{Name: "callers", Arrivals: even(400, 0, 10*second), Hold: 5 * ms}},
		Faults:  []Fault{outage.during(2010*ms, 5*second)},
	}, {
		// The deadline covers a dial and a statement, but no ping between them.
		Name: "pings/none-after-a-dial", Pool: Settings{Size: 8}, Server: fakepg.Behaviour{RoundTrip: 100 * ms}, Duration: second,
		Classes: []Class{{Name: "burst", Arrivals: even(8, 0, 0), Hold: 5 * ms, Limit: Deadline, Allowance: 470 * ms}},
		Targets: []Target{failAtMost(0, 0)},
	}, {
		Name: "dials/supavisor-full", Pool: Settings{Size: 60}, Duration: 2 * second,
		Server: fakepg.Behaviour{
			MaxSessions: 15, FullError: &pgproto3.ErrorResponse{Severity: "FATAL", Code: "XX000", Message: "Max client connections reached"},
		},
		Classes: []Class{
			{Name: "burst", Arrivals: even(60, 500*ms, 500*ms), Hold: 300 * ms, Limit: Deadline, Allowance: 5 * second},
			{Name: "earlier", Arrivals: even(15, 0, 0), Hold: 300 * ms},
		},
		Targets: []Target{failAtMost(0, 0)},
	}, {
		Name: "pings/round-trip-rises", Pool: Settings{Size: 4}, Server: fakepg.Behaviour{RoundTrip: 2 * ms}, Duration: 600 * second,
		Classes: []Class{{Name: "sparse", Arrivals: even(30, 0, 600*second), Hold: ms, Limit: Deadline, Allowance: 500 * ms}},
		Faults:  []Fault{roundTrip(220*ms).during(90*second, forever)},
		Targets: []Target{failAtMost(0, 0)},
	}, {
		Name: "pings/long-loans", Pool: Settings{Size: 1, Warm: true}, Server: fakepg.Behaviour{RoundTrip: 300 * ms}, Duration: 120 * second,
		Classes: []Class{{Name: "worker", Workers: 1, Hold: 900 * ms, Limit: Deadline, Allowance: 1400 * ms}},
	}, {
		// One caller waits through the pause, so one connection may have to be replaced.
		Name: "pings/pgbouncer-pauses", Pool: warm10, Duration: 10 * second,
		Classes: []Class{
			{Name: "waiter", Arrivals: even(1, 2100*ms, 2100*ms), Hold: 5 * ms, Limit: Deadline, Allowance: 3500 * ms},
			{Name: "afterwards", Arrivals: even(10, 9*second, 9*second), Hold: 500 * ms},
		},
		Faults:  []Fault{paused.during(2*second, 3*second)},
		Targets: []Target{failAtMost(0, 0), dialsAtMost(1)},
	}}...)
}

func failoverWorkloads() []Workload {
	return []Workload{{
		Name: "failover/dark-host", Pool: Settings{Size: 2, TwoHosts: true, Keywords: "connect_timeout=10"}, Duration: 40 * second,
		Classes: []Class{
			{Name: "caller", Arrivals: even(1, 2*second, 2*second), Hold: 5 * ms},
			{Name: "holder", Arrivals: even(1, 0, 0), Hold: ms, Linger: 40 * second},
		},
		Faults:  []Fault{dark.during(second, forever)},
		Targets: []Target{failAtMost(0, 0), latencyAtMost(0, 1, 10100*ms)},
	}, {
		// The first caller pays one connect timeout. The later ones need dials too, and must not pay it again.
		// A driver.Connector hides its hosts, so sqlpool need only do as well as the plain DB.
		Name: "failover/dark-host-remembered", Pool: Settings{Size: 4, TwoHosts: true, Keywords: "connect_timeout=10"}, Duration: 20 * second,
		Classes: []Class{
			{Name: "first", Arrivals: even(1, 0, 0), Hold: 30 * second},
			{Name: "later", Arrivals: even(3, 15*second, 18*second), Hold: 5 * second},
		},
		Faults:  []Fault{dark.during(0, forever)},
		Targets: []Target{failAtMost(1, 0)}, DropInTargets: []Target{latencyAtMost(1, 1, 5100*ms)},
	}, {
		Name: "failover/stays-read-only", Pool: Settings{Size: 32, Warm: true}, Server: fakepg.Behaviour{RoundTrip: 80 * ms}, Duration: 60 * second,
		Classes: []Class{
			{Name: "reads", Arrivals: steady(285, 0, 60*second), Hold: 5 * ms, Limit: Deadline, Allowance: 250 * ms},
			{Name: "writes", Arrivals: steady(15, 0, 60*second), Hold: 5 * ms, WriteShare: 1, Limit: Deadline, Allowance: 250 * ms},
		},
		Faults: []Fault{readOnly.during(second, forever)},
	}, {
		// Two new sessions in three are read-only, so replacing all of them cures nothing.
		Name: "failover/primary-among-replicas", Pool: Settings{Size: 16, Warm: true, SharedName: true}, Server: fakepg.Behaviour{RoundTrip: 20 * ms}, Duration: 30 * second,
		Classes: []Class{
			{Name: "reads", Arrivals: steady(60, 0, 30*second), Hold: 100 * ms, Limit: Deadline, Allowance: second},
			{Name: "writes", Arrivals: steady(10, 0, 30*second), Hold: 5 * ms, WriteShare: 1, Limit: Deadline, Allowance: second},
		},
		Faults:  []Fault{readOnly.during(0, forever)},
		Targets: []Target{failAtMost(0, 0), failShareAtMost(1, 20*second, 0.2), dialsAtMost(100)},
	}, {
		Name: "failover/serializable", Pool: Settings{Size: 8, Warm: true}, Duration: 10 * second,
		Classes: []Class{{Name: "writes", Arrivals: even(200, 0, 10*second), Hold: 2 * ms, WriteShare: 1, Serializable: true}},
		Faults:  []Fault{demoted.during(0, 0)},
		Targets: []Target{failAtMost(0, 2)},
	}, {
		Name: "failover/tls-only", Duration: 6 * second, Server: fakepg.Behaviour{TLS: selfSigned()},
		Pool:    Settings{Size: 4, AcquireTimeout: 10 * second, Keywords: "sslmode=prefer target_session_attrs=read-write"},
		Classes: []Class{{Name: "writes", Arrivals: even(30, 0, 6*second), Hold: 2 * ms, WriteShare: 1}},
		Faults:  []Fault{readOnly.during(0, 3*second)},
		Targets: []Target{failAtMost(0, 0)},
	}}
}

// selfSigned is enough for sslmode=prefer, which checks nothing of a certificate.
func selfSigned() *tls.Config {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	if err != nil {
		panic(err) // Its input is constant.
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}
}

func breakerWorkloads() []Workload {
	recovery := func(name string, rate float64, hold time.Duration) Workload {
		return Workload{
			Name: name, Pool: warmPreset, Duration: 20 * second,
			Classes: []Class{{Name: "callers", Arrivals: steady(rate, 0, 20*second), Hold: hold}},
			Faults:  []Fault{outage.during(2*second, 8300*ms)},
			Targets: []Target{breakerOpens(0), refusalsEndBy(0, 10300*ms+breakerRecovery)},
		}
	}
	lookups := func(name string, breakerOff bool) Workload {
		w := Workload{
			Name: name, Pool: warmPreset, Server: fakepg.Behaviour{Cores: 20}, Duration: 20 * second,
			Classes: []Class{
				{Name: "lookups", Arrivals: steady(800, 0, 20*second), Hold: 50 * ms, Limit: Deadline, Allowance: 2 * second},
				{Name: "payments", Arrivals: steady(25, 0, 20*second), Hold: 50 * ms, Limit: Deadline, Allowance: 10 * second},
			},
			Targets: []Target{failAtMost(1, 0)},
		}
		w.Pool.BreakerOff = breakerOff
		return w
	}
	return []Workload{{
		// Five statements are in flight when the server stops. The Linux watch for
		// hang-ups needs a real socket, so here one more finds out for the idle connections.
		Name: "breaker/short-outage", Pool: warmPreset, Duration: 8 * second,
		Classes: []Class{{Name: "callers", Arrivals: even(2000, 0, 8*second), Hold: 19 * ms}},
		Faults:  []Fault{outage.during(2*second, 3100*ms)},
		Targets: []Target{failAtMost(0, 6)},
	}, recovery("breaker/recovery", 250, 20*ms), recovery("breaker/recovery-long-holds", 8, 4*second), {
		Name: "breaker/one-held", Pool: warmPreset, Duration: 35 * second,
		Classes: []Class{
			{Name: "callers", Arrivals: steady(50, 0, 35*second), Hold: 20 * ms},
			{Name: "holder", Arrivals: even(1, 0, 0), Hold: ms, Linger: 35 * second},
		},
		Faults:  []Fault{outage.during(2*second, 30*second)},
		Targets: []Target{breakerOpens(0)},
	}, {
		Name: "breaker/burst-after-the-cure", Pool: Settings{Size: 4, Preset: true}, Duration: 12 * second,
		Classes: []Class{
			{Name: "callers", Arrivals: even(80, 0, 8*second), Hold: 5 * ms},
			{Name: "burst", Arrivals: even(20, 11*second, 11*second), Hold: 5 * ms},
		},
		Faults:  []Fault{outage.during(0, 10*second)},
		Targets: []Target{breakerOpens(0), failAtMost(1, 0)},
	}, lookups("breaker/payments-beside-lookups", false), lookups("breaker/payments-beside-lookups-off", true)}
}
