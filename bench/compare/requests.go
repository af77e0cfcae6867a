package compare

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// RequestsPrefix before a seed names the workload that [RandomWithRequests] draws.
const RequestsPrefix = "requests-"

// RandomWithRequests returns the workload of a seed, in which most classes split their work into several calls.
func RandomWithRequests(seed uint64) Workload {
	w, d := Random(seed), dice{rand.New(rand.NewPCG(seed, 2))}
	w.Name = RequestsPrefix + w.Name
	for i := range w.Classes {
		c := &w.Classes[i]
		if i > 0 && d.chance(0.3) {
			c.OneContext = c.Workers > 0 && c.Limit == NoLimit
			continue
		}
		c.Parts = make([]float64, oneOf(d, 2, 2, 3, 5, 10))
		for part := range c.Parts {
			c.Parts[part] = d.between(1, 10)
		}
		c.Pause = oneOf(d, 0, 0, scale(c.Hold, d.between(0.01, 0.5)))
		if c.Limit == Deadline || c.Limit == AcquireDeadline {
			c.LimitEachCall = d.chance(0.4)
		}
		// The further round trips and pauses take from the request's time, so it gets that much more.
		if c.Limit != NoLimit && !c.LimitEachCall {
			c.Allowance += scale(w.Server.RoundTrip+c.Pause, float64(len(c.Parts)-1))
		}
	}
	return w
}

// requestWorkloads overload a pool with requests of 33 ms, which have 700 ms.
func requestWorkloads() (all []Workload) {
	const hold, duration = 33 * ms, 60 * second
	shapes := []struct {
		name  string
		parts []float64
	}{
		{"one", []float64{1}},
		{"pay-read", []float64{10, 1}},
		{"check-pay", []float64{1, 10}},
		{"five", slices.Repeat([]float64{1}, 5)},
		{"ten", slices.Repeat([]float64{1}, 10)},
	}
	limits := []Class{{Name: "deadline", Limit: Deadline}, {Name: "cancel", Limit: Cancel}, {Name: "each-call", Limit: Deadline, LimitEachCall: true}}
	settings := Settings{Size: 2, Warm: true}
	for _, shape := range shapes {
		capacity := float64(settings.Size) / (hold + scale(nearby, float64(len(shape.parts)))).Seconds()
		for _, load := range []float64{2, 5} {
			for _, c := range limits {
				c.Arrivals, c.Hold, c.Parts, c.Allowance = steady(load*capacity, 0, duration), hold, shape.parts, 700*ms
				most := capacity * duration.Seconds()
				all = append(all, Workload{
					Name: fmt.Sprintf("requests/%s-%gx-%s", shape.name, load, c.Name), Pool: settings, Duration: duration,
					Classes: []Class{c},
					Targets: []Target{serveAtLeast(0, int(0.9*most)), halfDoneAtMost(0, int(0.05*most))},
				})
			}
		}
	}
	return all
}
