package pgfault

import "time"

// The pause between two tries of a new session is half of the time since the first, within these
// bounds. A server that stays read-only then costs few dials. See TestAReadOnlySpellCostsFewDialsAndNoRead.
const (
	shortestPause = time.Second
	longestPause  = 30 * time.Second
)

// A backOff spaces out those tries. Its zero value allows one at once.
type backOff struct{ first, next time.Time }

// try reports whether a try is due, and if so starts the next pause.
func (b *backOff) try(now time.Time) bool {
	if now.Before(b.next) {
		return false
	}
	if !b.begun() {
		b.first = now
	}
	b.next = now.Add(min(max(now.Sub(b.first)/2, shortestPause), longestPause))
	return true
}

func (b *backOff) begun() bool { return !b.first.IsZero() }
