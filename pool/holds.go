package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/idle"
)

// HoldTimes says for how long callers keep a connection. It is zero until a loan has been timed.
type HoldTimes struct {
	Median time.Duration
	// P90 is the time that nine loans in ten stay within.
	P90 time.Duration
}

// startSampling sends the next few acquires off the hot path, to be timed.
func (p *Pool[T]) startSampling() {
	p.holds.Restart()
	p.gate.set(sampling, true)
}

// timeLoan starts the clock of a loan that is one of the sample.
func (p *Pool[T]) timeLoan(l Lease[T]) {
	if p.holds.Begin() {
		p.gate.set(sampling, false)
	}
	l.slot.Data.sampledAt.set(l.word, p.clock.Now())
	l.slot.Mark(idle.Dated)
}

// endTiming stops the clocks of a loan that has just ended, and returns its length if an observer
// saw it begin. The caller must still own the slot.
func (l Lease[T]) endTiming() (heldFor time.Duration, observed bool) {
	data := &l.slot.Data
	sampledAt, sampled := data.sampledAt.get(l.word)
	lentAt, observed := data.lentAt.get(l.word)
	if !sampled && !observed {
		return 0, false
	}
	now := data.pool.clock.Now()
	if sampled {
		data.pool.holds.End(now - sampledAt)
	}
	return now - lentAt, observed
}
