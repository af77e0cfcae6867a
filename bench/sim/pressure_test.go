package sim

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// This file has the traces that put a pool or its server under pressure, and what is measured in each.

// A pressureTrace is a scenario at any size and time scale.
type pressureTrace struct {
	name  string
	build func(scaled) scenario
	// best is the fixed size that does best, for each pool. It defaults to MaxCapacity.
	best     func(scenario) int
	figures  func(scaled, outcome) figures
	variants []variant // to run beside the usual pools
}

type variant struct {
	name string
	open opener
}

// The figures of one run. Each trace fills in those that it is about.
type figures struct {
	throughput     float64 // requests served a second
	failed         float64 // percent
	p99, totalWait float64 // of the waits, in milliseconds and in seconds
	dials          float64 // for each pool, in 10 s
	least, most    float64 // a pool's limit, as a share of the fleet's mean
}

func lastKnee(s scenario) int { return s.stages[len(s.stages)-1].knee / max(1, s.pools) }

// fleet has 20 pools on a server that can do 1,000/s, and a surge past that.
func (z scaled) fleet() scenario {
	s := z.base(5, 50, 100, 3000).sends(z.rate(700, 20), z.rate(1200, 30), z.rate(700, 30))
	s.pools, s.stages = 20, []stage{{knee: 20 * z.conns(5)}}
	return s
}

func (z scaled) fleetFigures(o outcome) figures {
	f := figures{throughput: o.throughput(z.at(20), z.at(50)), failed: o.failedPercent(z.at(70))}
	f.least, f.most = o.fairness(z.at(30), z.at(50), z.at(10))
	return f
}

// steadyFleet stays overloaded for four minutes, to show drift between the pools and dials.
func (z scaled) steadyFleet() scenario {
	s := z.fleet().sends(z.rate(700, 10), z.rate(1500, 240))
	s.settled = z.at(70)
	return s
}

func (z scaled) steadyFigures(o outcome) figures {
	f := figures{throughput: o.throughput(o.settled, o.lasts), least: 1, most: 1}
	dials := (o.churn() + o.openAt(o.lasts) - o.openAt(o.settled)) / 2
	// A request that runs out of time on a connection costs a dial, whatever the controller does.
	dials -= len(o.results.EndedIn(o.settled, o.lasts).Where(func(r load.Result) bool { return r.HadConn && r.Err != nil }))
	f.dials = float64(max(0, dials)) / float64(max(1, o.pools)) / (o.lasts - o.settled).Seconds() * 10
	f.least, f.most = o.fairness(o.settled, o.lasts, z.at(4))
	return f
}

// fairness returns the lowest and the highest limit, as shares of the fleet's mean. Each is a mean over a step, to leave out the swing.
func (o outcome) fairness(from, to, step time.Duration) (least, most float64) {
	least, most = 1, 1
	for ; from+step <= to; from += step {
		limits, mean := o.meanLimits(from, from+step), 0.0
		for _, limit := range limits {
			mean += limit / float64(len(limits))
		}
		least, most = min(least, slices.Min(limits)/mean), max(most, slices.Max(limits)/mean)
	}
	return least, most
}

func (z scaled) kneeRises() scenario {
	s := z.base(10, 100, 50, 1000).sends(z.rate(600, 100))
	s.stages = []stage{{knee: z.conns(16)}, {from: z.at(40), knee: z.conns(64)}}
	return s
}

func (z scaled) kneeFalls() scenario {
	s := z.payments(20).sends(z.rate(700, 80))
	s.stages = []stage{{knee: z.conns(48)}, {from: z.at(20), knee: z.conns(12)}}
	return s
}

// kneeReturns has the limit far below MaxConns when the server recovers.
func (z scaled) kneeReturns() scenario {
	s := z.payments(50).sends(z.rate(600, 90))
	s.stages = []stage{{knee: z.conns(48)}, {from: z.at(20), knee: z.conns(14)}, {from: z.at(60), knee: z.conns(48)}}
	return s
}

func (z scaled) heavyTail() scenario {
	s := z.base(10, 100, 100, 0).sends(z.rate(40, 20), z.rate(400, 60))
	s.spread = 1.5
	return s
}

func (z scaled) leap(s scenario) scenario {
	s.dial = z.millis(50)
	return s.sends(z.rate(100, 20), z.rate(1600, 30))
}

func (z scaled) slowDials() scenario {
	s := z.base(100, 100, 20, 0).sends(z.rate(50, 20), z.rate(2000, 10))
	s.dial = z.millis(500)
	return s
}

func (z scaled) rareBursts() scenario {
	phases := []load.Phase{z.rate(5, 20)}
	for range 6 {
		phases = append(phases, z.rate(2000, 1), z.rate(5, 299))
	}
	s := z.base(100, 100, 20, 0).sends(phases...)
	s.dial = z.millis(150)
	return s
}

// longerHolds makes each hold 80 ms longer, at no cost to the server.
func (z scaled) longerHolds(s scenario, rate float64) scenario {
	s.stages = []stage{{from: z.at(20), extra: z.millis(80)}}
	return s.sends(z.rate(rate, 60))
}

// fewLongerHolds makes holds over three times as long at no cost to the server, in a pool that ends too few loans to measure them well.
func (z scaled) fewLongerHolds(s scenario, rate float64) scenario {
	s.stages = []stage{{from: z.at(20), extra: scale(s.hold, 2.5)}}
	return s.sends(z.rate(rate, 80))
}

// saturated has more callers than the pool could ever serve at once.
func (z scaled) saturated(maxConns, maxCapacity, knee int, contention float64) scenario {
	s := z.base(maxConns, maxCapacity, 50, 0)
	s.callers, s.settled, s.lasts = z.conns(150), z.at(40), z.at(100)
	s.stages, s.contention = []stage{{knee: z.conns(knee)}}, contention
	return s
}

func (z scaled) fivePools(maxConns, maxCapacity int) scenario {
	s := z.saturated(maxConns, maxCapacity, 25, 0.2)
	s.pools, s.callers = 5, z.conns(40)
	return s
}

// unsteady has a server whose best size wavers by a sixth or so, as when it shares its machine.
func (z scaled) unsteady() scenario {
	s, r := z.saturated(100, 100, 20, 0.2), random(z.seed, 5)
	for at := time.Duration(0); at < s.lasts; at += z.millis(700) {
		s.stages = append(s.stages, stage{from: at, knee: int(math.Round(float64(z.conns(20)) * math.Exp(r.NormFloat64()/6)))})
	}
	return s
}

// crowded offers 85% of what the server can do at its best, so that too many connections bring it down.
func (z scaled) crowded() scenario {
	s := z.base(5, 100, 50, 1000).sends(z.rate(340, 160))
	s.stages, s.contention, s.settled = []stage{{knee: z.conns(20)}}, 0.3, z.at(40)
	return s
}

// nested has workers that each hold one connection while they use a second. They deadlock at
// a limit of their own number, and the server is best at far fewer.
func (z scaled) nested() scenario {
	s := z.saturated(40, 40, 4, 0.2)
	s.callers, s.deadline = z.conns(24), z.millis(5000)
	s.request = func(server *server, p subject) load.Request {
		inner := scenario{}.requestOn(server, p)
		return func(ctx context.Context, acquired func()) error {
			end, err := p.acquire(ctx)
			if err == nil {
				defer end(nil)
				err = inner(ctx, acquired)
			}
			return err
		}
	}
	return s
}

// locked has callers that take a connection and then a lock, whose holder needs a second connection.
// Other callers keep a queue standing, on a server that is best at far fewer connections than the first need.
func (z scaled) locked() scenario {
	s := z.saturated(30, 30, 4, 0.2)
	s.callers, s.deadline = z.conns(60), z.millis(60_000)
	s.request = func(server *server, p subject) load.Request {
		query := scenario{}.requestOn(server, p)
		lockers, lock := make(chan struct{}, z.conns(20)), make(chan struct{}, 1)
		return func(ctx context.Context, acquired func()) error {
			select {
			case lockers <- struct{}{}:
				defer func() { <-lockers }()
			default:
				return query(ctx, acquired)
			}
			end, err := p.acquire(ctx)
			if err != nil {
				return err
			}
			defer end(nil)
			lock <- struct{}{}
			defer func() { <-lock }()
			return query(ctx, acquired)
		}
	}
	return s
}

func from(seconds, failuresFrom float64) func(scaled, outcome) figures {
	return func(z scaled, o outcome) figures {
		f := figures{throughput: o.throughput(z.at(seconds), o.lasts), failed: o.failedPercent(z.at(failuresFrom))}
		f.p99 = o.results.PlannedIn(z.at(seconds), o.lasts).Quantile(0.99, load.Result.Wait).Seconds() * 1000
		for _, r := range o.results {
			f.totalWait += r.Wait().Seconds()
		}
		return f
	}
}

var pressureTraces = []pressureTrace{
	{"fleet", scaled.fleet, lastKnee, scaled.fleetFigures, []variant{{"skewed", skewed}, {"quarter_fixed", quarterFixed}}},
	{"steady_fleet", scaled.steadyFleet, lastKnee, scaled.steadyFigures, []variant{{"skewed", skewed}, {"quarter_fixed", quarterFixed}}},
	{"knee_rises", scaled.kneeRises, lastKnee, from(40, 55), nil},
	{"knee_falls", scaled.kneeFalls, lastKnee, from(20, 20), []variant{{"external", external}}},
	{"knee_returns", scaled.kneeReturns, lastKnee, from(60, 70), nil},
	{"heavy_tail", scaled.heavyTail, nil, from(20, 20), nil},
	{"leap_preset", func(z scaled) scenario { return z.leap(z.payments(50)) }, nil, from(20, 20), []variant{{"external", external}}},
	{"leap_from_16", func(z scaled) scenario { return z.leap(z.base(16, 100, 50, 1000)) }, nil, from(20, 20), nil},
	{"slow_dials", scaled.slowDials, nil, from(20, 20), nil},
	{"rare_bursts", scaled.rareBursts, nil, from(20, 20), nil},
	{"longer_holds", func(z scaled) scenario { return z.longerHolds(z.payments(20), 700) }, nil, from(20, 20), nil},
	{"longer_holds_from_10", func(z scaled) scenario { return z.longerHolds(z.base(10, 100, 50, 1000), 600) }, nil, from(20, 20), nil},
	{"longer_holds_slow", func(z scaled) scenario { return z.longerHolds(z.base(4, 40, 20, 1000), 100) }, nil, from(20, 20), nil},
	{"longer_holds_few", func(z scaled) scenario { return z.fewLongerHolds(z.base(20, 40, 300, 5000), 35) }, nil, from(20, 20), nil},
	{"longer_holds_full", func(z scaled) scenario { return z.fewLongerHolds(z.base(20, 20, 110, 5000), 60) }, nil, from(20, 20), nil},
	{"slow_tenth_from_4", func(z scaled) scenario { return z.turnsSlow(4, 32, 100, 0.1) }, nil, quickFailures(25), nil},
	{"slow_tenth_from_10", func(z scaled) scenario { return z.turnsSlow(10, 32, 100, 0.1) }, nil, quickFailures(25), nil},
	{"slow_half", func(z scaled) scenario { return z.turnsSlow(4, 32, 20, 0.5) }, nil, quickFailures(20), nil},
	{"slow_half_busy", func(z scaled) scenario { return z.turnsSlow(10, 160, 100, 0.5) }, nil, quickFailures(20), nil},
	{"rare_long_holds", scaled.rareLongHolds, lastKnee, from(120, 120), nil},
	{"quick_fifth", scaled.quickFifth, lastKnee, from(10, 10), nil},
	{"slow_surge", scaled.slowSurge, lastKnee, from(60, 60), nil},
	{"slow_and_roomy", scaled.slowAndRoomy, nil, from(10, 10), []variant{{"untimed", untimed}}},
	{"spared_too_low", func(z scaled) scenario { return z.sparesQuick(2, 100) }, lastKnee, scaled.steadyFigures, nil},
	{"spared_too_high", func(z scaled) scenario { return z.sparesQuick(100, 100) }, lastKnee, scaled.steadyFigures, nil},
	{"too_low", func(z scaled) scenario { return z.saturated(2, 100, 20, 0.2) }, lastKnee, scaled.steadyFigures, nil},
	{"too_high", func(z scaled) scenario { return z.saturated(100, 100, 20, 0.2) }, lastKnee, scaled.steadyFigures, nil},
	{"too_high_unsteady", scaled.unsteady, func(s scenario) int { return s.maxConns / 5 }, scaled.steadyFigures, nil},
	{"five_too_high", func(z scaled) scenario { return z.fivePools(20, 20) }, lastKnee, scaled.steadyFigures, nil},
	{"five_too_low", func(z scaled) scenario { return z.fivePools(1, 20) }, lastKnee, scaled.steadyFigures, nil},
	{"levels_off", func(z scaled) scenario { return z.saturated(100, 100, 20, 0) }, lastKnee, scaled.steadyFigures, nil},
	{"no_knee", func(z scaled) scenario { return z.saturated(10, 10, 1000, 0) }, nil, scaled.steadyFigures, nil},
	{"crowded", scaled.crowded, lastKnee, from(40, 40), nil},
	{"nested", scaled.nested, nil, from(10, 10), nil},
	{"locked", scaled.locked, nil, from(10, 10), nil},
}

func (p pressureTrace) measure(t *testing.T, z scaled, open opener) figures {
	t.Helper()
	return p.figures(z, p.build(z).run(t, open))
}

func (p pressureTrace) bestFixed(z scaled) opener {
	s := p.build(z)
	if p.best == nil {
		return fixedAt(s.maxCapacity)
	}
	return fixedAt(p.best(s))
}

// The subtests are named trace/scale/pool, so that -run can pick some. Each cell has the mean over the seeds, and the worst.
func TestTableOfPressure(t *testing.T) {
	lines := []string{"trace\tscale\tpool\tserved/s\tfailed %\tp99 wait, ms\ttotal wait, s\tdials in 10 s\tleast limit\tmost"}
	needSeeds(t)
	for _, trace := range pressureTraces {
		t.Run(trace.name, func(t *testing.T) {
			for _, z := range scales {
				t.Run(z.name, func(t *testing.T) {
					pools := append([]variant{{"ours", ours}}, trace.variants...)
					pools = append(pools, variant{"best_fixed", trace.bestFixed(z)}, variant{"fixed", fixedAt(trace.build(z).maxConns)}, variant{"pgxpool", onDemand})
					for _, p := range pools {
						t.Run(p.name, func(t *testing.T) {
							var runs []figures
							for z.seed = *firstSeed; z.seed < *firstSeed+*seeds; z.seed++ {
								runs = append(runs, trace.measure(t, z, p.open))
							}
							lines = append(lines, strings.Join([]string{trace.name, z.name, p.name, summarise(runs)}, "\t"))
						})
					}
				})
			}
		})
	}
	printLines(t, lines)
}

func summarise(runs []figures) string {
	cell := func(format string, worse func(a, b float64) float64, figure func(figures) float64) string {
		mean, worst := 0.0, figure(runs[0])
		for _, f := range runs {
			mean, worst = mean+figure(f)/float64(len(runs)), worse(worst, figure(f))
		}
		if mean == 0 {
			return "0"
		}
		return fmt.Sprintf(format+" ("+format+")", mean, worst)
	}
	return strings.Join([]string{
		cell("%.0f", math.Min, func(f figures) float64 { return f.throughput }),
		cell("%.2f", math.Max, func(f figures) float64 { return f.failed }),
		cell("%.0f", math.Max, func(f figures) float64 { return f.p99 }),
		cell("%.0f", math.Max, func(f figures) float64 { return f.totalWait }),
		cell("%.2f", math.Max, func(f figures) float64 { return f.dials }),
		cell("%.2f", math.Min, func(f figures) float64 { return f.least }),
		cell("%.2f", math.Max, func(f figures) float64 { return f.most }),
	}, "\t")
}
