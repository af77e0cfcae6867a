package compare

import (
	"math/rand/v2"
	"slices"

	"github.com/tidemark-pool/tidemark/pool"
)

// PriorityPrefix before a seed names the workload that [RandomWithPriorities] draws.
const PriorityPrefix = "priority-"

// RandomWithPriorities returns the workload of a seed, with a priority drawn for each class.
func RandomWithPriorities(seed uint64) Workload {
	w, d := Random(seed), dice{rand.New(rand.NewPCG(seed, 1))}
	w.Name = PriorityPrefix + w.Name
	for i := range w.Classes {
		// A nested Low call can wait for ever for the connections that it leaves free.
		if c := &w.Classes[i]; c.Nested {
			c.Priority = oneOf(d, pool.High, pool.Normal)
		} else {
			c.Priority = oneOf(d, pool.High, pool.Normal, pool.Low)
		}
	}
	return w
}

// yields reports whether a class has asked to do worse than on the old pool. Only targets judge it.
func (w *Workload) yields(class int) bool {
	own := w.Classes[class].Priority
	return own == pool.Low || own == pool.Normal && slices.ContainsFunc(w.Classes, func(c Class) bool { return c.Priority == pool.High })
}

func priorityWorkloads() (all []Workload) {
	const duration, batchHold, paymentHold = 20 * second, 100 * ms, 5 * ms
	batch := Class{Name: "batch", Workers: 50, Hold: batchHold, Sigma: 0.2, Priority: pool.Low}
	capacity := float64(warm10.Size) * duration.Seconds() / (batchHold + nearby).Seconds()
	for _, priority := range []pool.Priority{pool.Normal, pool.High} {
		all = append(all, Workload{
			Name: "priority/" + priority.String() + "-beside-low", Pool: warm10, Duration: duration,
			Classes: []Class{
				{Name: "payments", Arrivals: steady(20, 0, duration), Hold: paymentHold, Limit: Deadline, Allowance: 300 * ms, Priority: priority},
				batch,
			},
			Targets: []Target{failAtMost(0, 0), latencyAtMost(0, 0.99, paymentHold+nearby+5*ms), serveAtLeast(1, int(0.7*capacity))},
		})
	}

	high, normal := batch, batch
	high.Name, high.Priority, normal.Name, normal.Priority = "high", pool.High, "normal", pool.Normal
	return append(all, Workload{
		Name: "priority/none-starves", Pool: warm10, Duration: duration, Classes: []Class{high, normal, batch},
		// Each worker's last call is served after the others have stopped.
		Targets: []Target{serveAtLeast(1, int(capacity/16)+batch.Workers), serveAtLeast(2, int(capacity/16)+batch.Workers)},
	})
}
