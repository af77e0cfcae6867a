package breaker

import "fmt"

// State says whom a breaker admits.
type State int32

// The states of a breaker.
const (
	Closed   State = iota // admits everyone
	Open                  // admits nobody
	HalfOpen              // admits a few probes
)

func (s State) String() string {
	switch s {
	case Closed:
		return "closed"
	case Open:
		return "open"
	case HalfOpen:
		return "half-open"
	}
	return fmt.Sprintf("State(%d)", int32(s))
}

// leadsTo says whether Set may move a breaker from s to next.
func (s State) leadsTo(next State) bool {
	switch next {
	case Closed:
		return s != Open
	case Open:
		return true
	case HalfOpen:
		return s != Closed
	}
	return false
}

// Outcome is what admitted work showed about the thing that the breaker guards.
type Outcome int32

// The outcomes of admitted work.
const (
	Success Outcome = iota // it works
	Failure                // it is broken
	Ignored                // nothing: the caller gave up, or was itself at fault
)

// A Ticket ties an outcome to the state in which its work was admitted. It goes
// stale when the breaker changes state. The zero Ticket is always stale.
type Ticket struct {
	generation uint64
	probe      uint64
}
