package pool

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// An Inspector says why a pool's figures are as they are. It is what the dashboard uses
// beyond [Managed]. Every front end has a method Inspector that returns one.
type Inspector struct {
	name    string
	events  *eventBus
	tracer  *tracer
	inspect func(maxHolders int) Inspection
}

// Inspect returns the pool's present condition, with the oldest maxHolders of its
// holders. It does not slow Acquire or Release, and also works after Close.
func (i *Inspector) Inspect(maxHolders int) Inspection { return i.inspect(maxHolders) }

// RecordStacks has each acquire record its caller's stack for the time d, so that Inspect
// can say who holds a connection. That costs more than the acquire itself. Loans that are
// out already get no stack. A later call replaces the time, and zero ends it.
func (i *Inspector) RecordStacks(d time.Duration) { i.tracer.recordFor(d) }

// Listen gives the pool's events to listener until stop is called, as Config.OnEvent gets
// them. Events from before stop may still arrive after it.
func (i *Inspector) Listen(listener func(wm.Event)) (stop func()) {
	return i.events.listen(func(e wm.Event) {
		if e.Pool == i.name || e.Kind == wm.EventDropped { // a route shares its group's events
			listener(e)
		}
	})
}

// An Inspection is what someone who looks into trouble needs beyond [Stats].
type Inspection struct {
	// Pinned says that the limit stands until ResumeControl, and HeldOpen that the
	// breaker stays open until SetCircuitBreaker moves it.
	Pinned, HeldOpen bool
	// LongestWait is that of the callers who wait now, except those of Low priority, who are meant to.
	LongestWait time.Duration

	// DialErr is the error of the last dial that failed, DialErrAge ago.
	DialErr    error
	DialErrAge time.Duration
	// FailedDials counts the failures since a dial last worked. The first was FailingFor ago.
	FailedDials int
	FailingFor  time.Duration

	// Holders are the loans that are out, oldest first.
	Holders []Holder
	// LoanAges has the Age of every loan that is out, however few Holders were asked for, oldest first.
	LoanAges []time.Duration
	// StacksFor is what is left of the time given to RecordStacks.
	StacksFor time.Duration
}

// A Holder is one loan that is out.
type Holder struct {
	// Age is exact for a loan with a Stack. For others it may be up to a second too
	// low, because Acquire notes no time, and the pool's timer finds the loan later.
	Age time.Duration
	// BackendPID is what Config.BackendPID gives, or zero.
	BackendPID uint32
	// Stack has a line for each call that led to the acquire, innermost first. It
	// is recorded only under Config.LeakThreshold or RecordStacks.
	Stack []string
}

// longestWait needs Pool.mu.
func longestWait[L any](queue *waitq.Queue[L], now clock.Instant) (longest time.Duration) {
	for _, priority := range []waitq.Priority{waitq.High, waitq.Normal} {
		if w := queue.OldestOf(priority); w != nil {
			longest = max(longest, now-w.Arrived)
		}
	}
	return longest
}

// sortByAge puts the oldest loan first, and returns the ages.
func sortByAge[T any](loans []loanOut[T], now clock.Instant) []time.Duration {
	slices.SortStableFunc(loans, func(a, b loanOut[T]) int { return cmp.Compare(a.since, b.since) })
	ages := make([]time.Duration, len(loans))
	for i, l := range loans {
		ages[i] = max(0, now-l.since)
	}
	return ages
}

// oldestHolders describes the first n of the sorted loans. It runs the user's code, so no lock may be held.
func oldestHolders[T any](loans []loanOut[T], n int, now clock.Instant, backendPID func(T) uint32) (holders []Holder) {
	for _, l := range loans[:min(len(loans), max(0, n))] {
		h := Holder{Age: max(0, now-l.since)}
		if l.trace != nil {
			h.Stack = l.trace.stack()
		}
		if backendPID != nil {
			h.BackendPID = backendPID(l.value)
		}
		holders = append(holders, h)
	}
	return holders
}

// A loanOut is what can be learnt of a loan under the pool's lock, to be described outside it.
type loanOut[T any] struct {
	since clock.Instant
	value T
	trace *trace // nil if none was recorded
}

// loansOut needs Pool.mu, which is also held whenever a slot's value is written.
func loansOut[T any](slots *idle.Set[slotData[T]], now clock.Instant) (loans []loanOut[T]) {
	for s := range slots.Occupied {
		w := s.Load()
		if w.Owner() != idle.Lent {
			continue
		}
		l := loanOut[T]{since: s.Data.conn.dateLoan(w, now), value: s.Data.value}
		if t := s.Data.trace.Load(); t != nil && t.generation == w.Generation() {
			l.since, l.trace = t.at, t
		}
		loans = append(loans, l)
	}
	return loans
}

// dateLoan returns when the pool first saw the connection's latest loan. It needs Pool.mu.
func (c *connInfo[T]) dateLoan(loan idle.Word, now clock.Instant) clock.Instant {
	if seen, ok := c.loanSeen.get(loan); ok {
		return seen
	}
	c.loanSeen.set(loan, now)
	return now
}

// Pools yields the pools of the routes that exist, for code that does not know the routes' type.
func (g *Group[K, T]) Pools() iter.Seq[Managed] {
	return func(yield func(Managed) bool) {
		g.Routes()(func(_ K, p Managed) bool { return yield(p) })
	}
}
