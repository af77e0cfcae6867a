package quota

import "time"

// A Share is one pool's part of an overall limit. The pool's lock must be held for every method.
type Share interface {
	// Take gets a unit for a waiting caller's dial. If it fails, the route is in line for
	// what it needs, and is rebalanced when a unit has been set aside for it. But a route with no
	// connection stays out of line while its first dial is under way.
	Take(Need) bool
	// TakeSpare gets a unit for a dial that no caller waits for, if one is free.
	TakeSpare() bool
	// EndBalance ends each pass in which the pool may have called Take. A route that
	// did not ask again during the pass leaves the line.
	EndBalance()

	// Opened reports a dial that worked, and DialFailed one that did not, which frees its unit.
	Opened(took time.Duration)
	DialFailed(abandoned bool)
	// Closing reports that a connection is on its way out, and Closed that it is gone, which frees its unit.
	Closing()
	Closed()

	// Owed returns how many connections the pool must close, as soon as any is free, for other routes.
	Owed() int
	// Err explains a wait that the pool's own figures do not, or is nil.
	Err() error
	// ControllerPause is the least time between two steps of the pool's controller.
	ControllerPause() time.Duration
}

// A Need describes a route that wants to dial for its queue.
type Need struct {
	// Dials is how many it wants to start, and InFlight how many it has under way.
	Dials, InFlight int
	// Grants counts the waiters that it has ever served, and LongestHold is the longest
	// recent loan. Together they show whether the queue is starving or only slow.
	Grants      int64
	LongestHold time.Duration
}

// A Route is a pool as the quota sees it. Each method takes the pool's lock, and ends by
// having the pool do whatever is due.
type Route interface {
	// Rebalance does only that, after a unit was set aside for the route or its debt changed.
	Rebalance()
	// AbandonStalled cancels one dial that has stalled, judged by the group's usual dial
	// time, and reports whether there was one. If so it calls abandoned while it still holds
	// the lock. mayExtend allows a longer try to a route that has no connection.
	AbandonStalled(groupTime time.Duration, mayExtend bool, abandoned func()) bool
	// CloseUnused closes up to n connections that have been unused for the given time. It
	// returns how many, and whether any connection was idle at all.
	CloseUnused(n int, unusedFor time.Duration) (closed int, hadIdle bool)
	// TrimQueue rejects the callers who were let past MaxWaiters because the route's own
	// limit had room, which the group turns out not to have.
	TrimQueue()
}

// Unlimited is the Share of a pool that is in no group. It allows everything.
var Unlimited Share = unlimited{}

type unlimited struct{}

func (unlimited) Take(Need) bool                 { return true }
func (unlimited) TakeSpare() bool                { return true }
func (unlimited) EndBalance()                    {}
func (unlimited) Opened(time.Duration)           {}
func (unlimited) DialFailed(bool)                {}
func (unlimited) Closing()                       {}
func (unlimited) Closed()                        {}
func (unlimited) Owed() int                      { return 0 }
func (unlimited) Err() error                     { return nil }
func (unlimited) ControllerPause() time.Duration { return 0 }
