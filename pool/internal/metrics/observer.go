package metrics

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// NewObserver returns the observer that feeds one pool's histograms. Before it returns, it
// calls series once for each of them, to get the function that records a measurement there.
func NewObserver(series func(*Metric, ...Label) func(time.Duration)) pool.Observer {
	waits := series(waitTime)
	// Normal has no histogram of its own, which would double the cost for a program that uses no priority.
	highWaits := series(priorityWaitTime, priorityLabel(pool.High))
	lowWaits := series(priorityWaitTime, priorityLabel(pool.Low))
	return pool.Observer{
		AcquiredWith: func(priority pool.Priority, waited time.Duration) {
			waits(waited)
			switch priority {
			case pool.High:
				highWaits(waited)
			case pool.Low:
				lowWaits(waited)
			case pool.Normal:
			}
		},
		Released: series(useTime),
		Dialed:   series(createTime),
	}
}
