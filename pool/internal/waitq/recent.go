package waitq

import "time"

// Averages and maxima cover about this many samples.
const samplesKept = 32

// A cost is the time that recent tasks took for each one that finished, in sums that fade.
// The time of those that were cut off counts too, so they do not make it look smaller.
type cost struct{ spent, finished float64 }

// fade makes way for one more task, in a cost that covers about so many.
func (c *cost) fade(tasks float64) {
	c.spent -= c.spent / tasks
	c.finished -= c.finished / tasks
}

func (c *cost) add(took time.Duration, finished bool) {
	c.spent += float64(took)
	if finished {
		c.finished++
	}
}

// exceeds reports whether the cost is over the given time, as it is if tasks ran and none finished.
func (c *cost) exceeds(nanoseconds float64) bool { return c.spent > nanoseconds*c.finished }

// A recentMax is the greatest of the latest samples.
type recentMax struct {
	samples           int
	present, previous time.Duration
}

func (m *recentMax) add(sample time.Duration) {
	if m.samples == samplesKept {
		*m = recentMax{previous: m.present}
	}
	m.samples++
	m.present = max(m.present, sample)
}

func (m *recentMax) load() time.Duration { return max(m.present, m.previous) }
