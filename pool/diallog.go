package pool

import (
	"fmt"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/wm"
)

// An outage fails ten dials a second, and its log should still be readable.
// See TestDialsThatKeepFailingAreLoggedOnceAndThenRarely.
const (
	// Dials keep failing once this many in a row have.
	failuresToWarn = 3
	// A pool warns once in this time, even if its dials recover and fail again.
	dialWarningPeriod = time.Minute
	// The routes of a group, which may all fail together, share this many warnings in that time.
	dialWarningsPerGroup = 10
)

// A dialLog remembers how dials have failed, and warns when they keep failing. Pool.mu guards it.
type dialLog struct {
	err         error // the latest, which is kept after a recovery
	first, last clock.Instant
	failures    int  // since a dial last worked
	warned      bool // of those failures, so that their end must be reported too
	nextWarning clock.Instant
}

func (l *dialLog) failed(err error, now clock.Instant, events *reporter) {
	if l.failures++; l.failures == 1 {
		l.first = now
	}
	l.err, l.last = err, now
	if l.failures >= failuresToWarn && now >= l.nextWarning && events.env.dialWarnings.take() {
		l.warned, l.nextWarning = true, now+dialWarningPeriod
		events.emit(wm.Event{Kind: wm.EventDialsFailing, Reason: l.summary(now), Count: l.failures, Err: err})
	}
}

func (l *dialLog) recovered(now clock.Instant, events *reporter) {
	if l.warned {
		events.emit(wm.Event{Kind: wm.EventDialsRecovered, Reason: "a dial worked, after " + l.summary(now), Count: l.failures})
	}
	l.failures, l.warned = 0, false
}

func (l *dialLog) summary(now clock.Instant) string {
	return fmt.Sprintf("%d dials in a row failed within %v", l.failures, (now - l.first).Round(time.Millisecond))
}

func (l *dialLog) fill(in *Inspection, now clock.Instant) {
	if l.err != nil {
		in.DialErr, in.DialErrAge = l.err, now-l.last
	}
	if l.failures > 0 {
		in.FailedDials, in.FailingFor = l.failures, now-l.first
	}
}

// A warningBudget holds the dial warnings that are left to the pools of one environment.
type warningBudget struct {
	mu      sync.Mutex
	renewed time.Time
	left    int
}

func (b *warningBudget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); now.Sub(b.renewed) >= dialWarningPeriod {
		b.renewed, b.left = now, dialWarningsPerGroup
	}
	if b.left == 0 {
		return false
	}
	b.left--
	return true
}
