package expiry

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// Usage works out how long a connection has been unused from looks at its count of
// loans. A loan is dated at the first look after it ended, so the result may be too
// short by the time between two looks, and is never too long.
type Usage struct {
	loansEnded uint64
	seenAt     clock.Instant
}

// NewUsage starts the record of a new connection, whose slot has had the given loans.
func NewUsage(now clock.Instant, loans uint64) Usage { return Usage{loans, now} }

// Look returns how long the connection is known to have been unused, given how many
// loans of its slot have begun and whether it is in use.
func (u *Usage) Look(now clock.Instant, loans uint64, inUse bool) time.Duration {
	if inUse {
		u.loansEnded, u.seenAt = loans-1, now
	} else if loans != u.loansEnded {
		u.loansEnded, u.seenAt = loans, now
	}
	return now - u.seenAt
}
