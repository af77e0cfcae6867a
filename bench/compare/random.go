package compare

import (
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// callBudget is about how many calls a random workload makes, which bounds its
// cost. The times of its statements follow from that and from the load.
const callBudget = 1500

type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between draws evenly on a logarithmic scale.
func (d dice) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d dice) duration(low, high time.Duration) time.Duration {
	return time.Duration(d.between(float64(low), float64(high)))
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// Random returns the workload of a seed.
func Random(seed uint64) Workload {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := Workload{Name: strconv.FormatUint(seed, 10), Seed: seed, Duration: d.duration(4*second, 60*second)}
	w.Pool = Settings{SQL: d.chance(0.35), Size: int(d.between(1.5, 65)), Preset: d.chance(0.3), Warm: d.chance(0.6), TwoHosts: d.chance(0.15)}
	if w.Pool.Preset && d.chance(0.25) {
		w.Pool.Size = preset.MaxConns
	}
	if w.Pool.TwoHosts {
		w.Pool.Keywords = oneOf(d, "connect_timeout=2", "connect_timeout=10", "connect_timeout=2 target_session_attrs=read-write")
	} else if d.chance(0.2) {
		w.Pool.Keywords = oneOf(d, "connect_timeout=5", "target_session_attrs=read-write")
	}
	w.Server.RoundTrip = oneOf(d, d.duration(ms/10, 2*ms), d.duration(ms/10, 2*ms), d.duration(2*ms, 30*ms), d.duration(30*ms, 300*ms))
	w.Server.DialTime = d.duration(2*ms, 150*ms)
	if d.chance(0.15) {
		w.Server.Cores = int(math.Ceil(float64(w.Pool.Size) * d.between(0.3, 1.5)))
	}

	if d.chance(0.1) {
		w.Duration = d.duration(2*time.Minute, 10*time.Minute)
		w.Classes = []Class{d.sparseClass(&w)}
	} else {
		// The load is the share of the pool that the open loops ask for.
		load := oneOf(d, d.between(0.05, 0.7), d.between(0.05, 0.7), d.between(0.7, 1.3), d.between(1.3, 5))
		w.Classes = make([]Class, oneOf(d, 1, 2, 2, 3, 4))
		for i := range w.Classes {
			share := 1 / float64(len(w.Classes))
			w.Classes[i] = d.class(&w, int(callBudget*share*d.between(0.4, 2)), load*share*d.between(0.5, 2))
			w.Classes[i].Name = string(rune('a' + i))
		}
		w.avoidDeadlock()
	}
	for range oneOf(d, 0, 1, 1, 1, 2, 2, 3) {
		w.Faults = append(w.Faults, d.faults(&w)...)
	}
	return w
}

// sparseClass leaves connections idle for long enough to be pinged.
func (d dice) sparseClass(w *Workload) Class {
	c := Class{Name: "sparse", Hold: d.duration(ms, 2*second), Arrivals: []Arrivals{{To: w.Duration, Calls: 100, Even: d.chance(0.5)}}}
	d.addLimit(&c, c.Hold+w.Server.RoundTrip)
	return c
}

// class draws callers who make about so many calls, and put about that load on the pool.
func (d dice) class(w *Workload, calls int, load float64) Class {
	c := Class{Sigma: oneOf(d, 0, 0.3, 0.5, 1, 1.5), WriteShare: oneOf(d, 0, 0.05, 0.5, 1), Nested: d.chance(0.1), Serializable: d.chance(0.08)}
	size, spacing := float64(w.Pool.Size), w.Duration/time.Duration(calls)
	loan := scale(spacing, load*size)
	cycle := loan
	if d.chance(0.3) {
		c.Workers = min(int(math.Ceil(size*d.between(0.2, 20))), calls/5)
		// A worker's cycle takes this long if the class is to stay within its calls.
		cycle = spacing * time.Duration(c.Workers)
		if loan = min(loan, cycle); d.chance(0.6) {
			loan = scale(spacing, min(size, float64(c.Workers)))
		} else {
			c.Think = cycle - loan
		}
		c.Backoff = cycle
	} else {
		c.Arrivals = d.arrivals(w.Duration, calls)
		if d.chance(0.1) {
			c.Tries = 3
		}
	}
	c.Hold = max(loan-w.Server.RoundTrip, ms/2)
	if d.chance(0.5) { // Otherwise the allowance takes no account of the wait in a closed loop.
		loan = max(loan, cycle)
	}
	d.addLimit(&c, max(loan, c.Hold+w.Server.RoundTrip))
	if (c.Limit == Deadline || c.Limit == Cancel) && d.chance(0.2) {
		c.StuckShare = d.between(0.002, 0.05)
	}
	return c
}

func (d dice) addLimit(c *Class, usual time.Duration) {
	c.Limit = oneOf(d, Deadline, Deadline, Deadline, NoLimit, Cancel, AcquireDeadline)
	if c.Limit != NoLimit {
		c.Allowance = min(max(scale(usual, d.between(1.2, 40)), d.duration(20*ms, second)), max(30*second, 2*usual))
	}
}

// arrivals are steady, or have a surge or bursts on top.
func (d dice) arrivals(duration time.Duration, calls int) []Arrivals {
	all := []Arrivals{{To: duration, Calls: calls}}
	switch d.IntN(4) {
	case 0:
		from := scale(duration, 0.6*d.Float64())
		all = append(all, Arrivals{From: from, To: from + scale(duration, d.between(0.05, 0.3)), Calls: calls / 2})
	case 1:
		for range 1 + d.IntN(3) {
			at := oneOf(d, 0, scale(duration, d.Float64()), scale(duration, d.Float64()))
			all = append(all, Arrivals{From: at, To: at, Calls: int(float64(calls) * d.between(0.03, 0.25))})
		}
	}
	return all
}

// avoidDeadlock keeps nested callers who never give up from holding all connections,
// which would stop any pool for good.
func (w *Workload) avoidDeadlock() {
	spare := w.Pool.Size - 1
	for i := range w.Classes {
		if c := &w.Classes[i]; c.Nested && c.Limit == NoLimit {
			if c.Nested = c.Workers > 0 && c.Workers <= spare; c.Nested {
				spare -= c.Workers
			}
		}
	}
}

// faults draws a fault, with any that it needs beside it to show.
func (d dice) faults(w *Workload) []Fault {
	at, lasts := scale(w.Duration, 0.7*d.Float64()), d.duration(200*ms, w.Duration/2)
	dialFault := oneOf(d, oneRefusal, refusing, hungDials, slowDials(d.duration(100*ms, 5*second)), flakyDials(d.between(0.05, 0.6)),
		full(1+d.IntN(w.Pool.Size)))
	lostCancels := oneOf(d, droppedCancels, unansweredCancels)
	faults := oneOf(d,
		[]Fault{dialFault}, []Fault{dialFault, killed}, []Fault{dialFault, killed}, []Fault{outage}, []Fault{dark},
		[]Fault{killed}, []Fault{silenced}, []Fault{demoted}, []Fault{readOnly}, []Fault{locked}, []Fault{paused},
		[]Fault{lostCancels}, []Fault{lostCancels, locked}, []Fault{roundTrip(d.duration(ms, 400*ms))},
	)
	if len(faults) == 1 && faults[0].Strike == nil && d.chance(0.2) {
		at = 0
	}
	for i := range faults {
		faults[i] = faults[i].during(at, lasts)
	}
	return faults
}
