package batch

import (
	"sync/atomic"
	"time"
)

// MaxSize bounds the members of a batch.
const MaxSize = 64

const (
	whole = 1 << 16
	// The share of work that fails is averaged over about so many calls.
	failuresOver = 64
	// Below this many members for each failure, sharing costs more than it saves. See bench/pipelining.
	fewestPerFailure = 7
)

// A Load describes the work of one pool, to size its batches.
type Load struct {
	// Budget is about how long a batch may take.
	Budget time.Duration
	// Members counts the calls under way, and Conns the connections that they use.
	Members, Conns atomic.Int32

	each    atomic.Int64 // a moving average of the time for one member's work
	failing atomic.Int32 // one of the share of work that fails, in parts of whole
}

// Note records how long each member's work took in a batch. Of two samples that come
// at the same moment, one may be lost.
func (l *Load) Note(each time.Duration) { l.each.Store((3*l.each.Load() + int64(each)) / 4) }

// NoteOutcome records whether a member's work failed, in a batch or alone.
func (l *Load) NoteOutcome(failed bool) {
	before := l.failing.Load()
	if failed {
		l.failing.Store(before + (whole-before)/failuresOver)
	} else if before >= failuresOver {
		l.failing.Store(before - before/failuresOver)
	}
}

// size returns how many members the next batch may have. A server runs one connection's
// work in turn, so a batch that took every waiter would leave the other connections
// idle. A quarter above an even share lets a connection make up for one that is slow.
// More than that gains no throughput, and lengthens the longest waits.
//
// Time never brings it below two, since only batches are timed, and so show that work has become quick again.
// A failure sends all those behind it back, so a batch ends about where the next one is due.
func (l *Load) size() int {
	share := int(l.Members.Load()/(l.Conns.Load()+1)) + 1
	size := min(share+share/4, MaxSize)
	if each := time.Duration(l.each.Load()); each*time.Duration(size) > l.Budget {
		size = int(l.Budget / each)
	}
	perFailure := int(whole / max(l.failing.Load(), 1))
	if perFailure < fewestPerFailure {
		return 1
	}
	return min(max(size, 2), perFailure)
}
