package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// This file paces dials once they fail. Callers share probing dials, so
// that a server on its knees sees ten attempts a second, not ten thousand.

// A DialFailure says what a dial error means for the callers that are waiting.
type DialFailure int

const (
	// DialTransient may pass, as a refused or timed-out connection does. It is
	// waited out if AcquireTimeout is set.
	DialTransient DialFailure = iota
	// DialPermanent will not pass with time, as a wrong password will not.
	DialPermanent
	// DialServerFull means that the server works but takes no more connections.
	// Callers queue for those that are open, and the breaker is not told.
	DialServerFull
)

const (
	firstProbeAfter = 10 * time.Millisecond
	probeEvery      = 100 * time.Millisecond

	// Callers are spared a dial error until no connection has come their way for this long.
	stuckAfter = time.Second
)

// probe starts the next dial for a queue while dials are failing, if it is due.
func (p *Pool[T]) probe(now instant) {
	d := &p.dialer
	backoff := firstProbeAfter << min(d.failures, 7)
	due := d.lastStart + min(backoff, probeEvery)
	if d.failure == DialServerFull && p.open.Load() > 0 {
		// While the open connections keep the queue moving there is no hurry.
		due = max(due, min(d.lastStart+backoff, p.queue.lastGrant+stuckAfter))
	}
	switch {
	case now < due:
		d.pacer.set(now, due)
	case p.room() > 0:
		p.dialForWaiters(1, now)
		d.pacer.set(now, now+probeEvery)
	default:
		p.abandonStalled(now)
	}
}

func (p *Pool[T]) dialFailed(d *dial[T], err error, failure DialFailure) {
	p.share.dialFailed(d.abandoned)
	if d.abandoned {
		return
	}
	p.totals.DialFailures++
	p.dialer.lastErr, p.dialer.failure, p.dialer.failedAt = err, failure, p.next()
	if d.probe {
		p.dialer.failures++
	}
	p.postponeRefill()
	p.emit(wm.Event{Kind: wm.EventDialFailed, Reason: "a dial failed", Err: err})

	if failure != DialServerFull {
		p.reportDial(d, err)
	}
	// Of a batch of dials, the last has the word: any of the others may yet work.
	lastOfBatch := d.probe || len(p.dialer.inFlight) == 0
	if !lastOfBatch || failure != DialPermanent && p.cfg.AcquireTimeout > 0 {
		return
	}
	now := p.clock.now()
	patience := stuckAfter
	if failure == DialPermanent {
		patience = probeEvery
	}
	if q := &p.queue; p.open.Load() > 0 && q.lastGrant >= q.since && now-q.lastGrant < patience {
		return // the open connections are serving the queue
	}
	p.dismissAll(p.refusal(errDialFailed, err), func(w *waiter[T]) bool {
		return w.sequence < d.sequence && (failure != DialServerFull || now-w.arrived >= stuckAfter)
	})
}
