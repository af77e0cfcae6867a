// Package holds keeps the times for which a sample of a pool's loans were held.
//
// Timing every loan would cost more than the loan. So after each [Sampler.Restart] the next
// few loans are timed, whatever their length turns out to be, and then none until the next.
package holds

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// This many loans are timed after each restart.
	loansTimed = 32
	// The present hold time is that of this many of the latest.
	presentLoans = 64
	// The usual hold time is that of this many. Once they are known, one is replaced each usualGap.
	usualLoans = 128
	usualGap   = time.Second
	// Fewer than this say nothing of what is usual: they may be only the pings of a program's start.
	fewestUsualLoans = 16
)

// Times describes some holds. It is zero if none is known.
type Times struct{ Median, P90 time.Duration }

// A Sampler must not be copied. Its zero value times no loan until Restart.
type Sampler struct {
	left   atomic.Int32
	ended  atomic.Uint64 // counts the timed loans
	latest [presentLoans]atomic.Int64

	// The pool's lock guards these.
	present, usual         Times
	presentUpTo, usualUpTo uint64 // the values of ended that they cover
	usualHolds             []time.Duration
	usualAt                clock.Instant
}

// Restart has the next loans timed.
func (s *Sampler) Restart() { s.left.Store(loansTimed) }

// Begin counts a loan that is timed, and reports whether it is the last until Restart.
func (s *Sampler) Begin() (last bool) { return s.left.Add(-1) <= 0 }

// End records a timed loan. A reader that comes between its two steps gets an older hold in its place.
func (s *Sampler) End(held time.Duration) {
	s.latest[(s.ended.Add(1)-1)%presentLoans].Store(int64(held))
}

// Since returns the holds that have ended since the given count of them, as far as they are kept, and the new count.
func (s *Sampler) Since(from uint64) (holds []time.Duration, upTo uint64) {
	upTo = s.ended.Load()
	holds = make([]time.Duration, min(upTo-from, presentLoans))
	for i := range holds {
		holds[i] = time.Duration(s.latest[(upTo-uint64(len(holds)-i))%presentLoans].Load())
	}
	return holds, upTo
}

// Times needs the pool's lock.
func (s *Sampler) Times() (present, usual Times) {
	if s.ended.Load() != s.presentUpTo {
		var holds []time.Duration
		holds, s.presentUpTo = s.Since(0)
		s.present = timesOf(holds)
	}
	return s.present, s.usual
}

// LearnUsual takes in the holds since its last call, if the pool is calm. It needs the pool's lock.
func (s *Sampler) LearnUsual(calm bool, now clock.Instant) {
	if now-s.usualAt < usualGap && len(s.usualHolds) == usualLoans {
		return
	}
	var holds []time.Duration
	if holds, s.usualUpTo = s.Since(s.usualUpTo); !calm || len(holds) == 0 {
		return
	}
	if len(s.usualHolds) == usualLoans {
		// The last one to end would most often be a long one.
		holds = []time.Duration{holds[rand.N(len(holds))]} //nolint:gosec // It picks a sample.
	}
	s.usualHolds = append(s.usualHolds, holds...)
	s.usualHolds = slices.Delete(s.usualHolds, 0, max(0, len(s.usualHolds)-usualLoans))
	if len(s.usualHolds) >= fewestUsualLoans {
		s.usual, s.usualAt = timesOf(slices.Clone(s.usualHolds)), now
	}
}

// timesOf sorts holds, which must not be empty.
func timesOf(holds []time.Duration) Times {
	slices.Sort(holds)
	return Times{Median: holds[len(holds)/2], P90: holds[len(holds)*9/10]}
}
