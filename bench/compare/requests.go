package compare

import (
	"math/rand/v2"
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
