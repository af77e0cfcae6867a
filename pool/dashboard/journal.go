package dashboard

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// The controller's routine is kept apart, so that it cannot push an outage out of the journal.
const maxNotableEvents, maxRoutineEvents = 30, 10

type event struct {
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Route   string    `json:"route,omitempty"`
	Reason  string    `json:"reason"`
	Count   int       `json:"count,omitempty"`
	Error   string    `json:"error,omitempty"`
	Routine bool      `json:"routine"`
	// ByOperator is [wm.Event.ByOperator].
	ByOperator bool `json:"byOperator"`
	// Times counts the like events that this one stands for, of which it is the last.
	Times int `json:"times"`
}

// A journal keeps a subject's latest events.
type journal struct {
	mu               sync.Mutex
	notable, routine []entry // oldest first

	listening sync.Mutex // guards these two, which are nil while the journal follows nothing
	listen    func(listener func(wm.Event)) (stop func())
	stop      func()
}

func (j *journal) follow(listen func(listener func(wm.Event)) (stop func())) {
	j.listen, j.stop = listen, listen(j.add)
}

func (j *journal) close() {
	j.listening.Lock()
	defer j.listening.Unlock()
	if j.stop != nil {
		j.stop()
	}
	j.listen, j.stop = nil, nil
}

// without does not listen while act runs. An event from each of thousands of routes would overflow the listener's backlog.
func (j *journal) without(act func()) {
	j.listening.Lock()
	defer j.listening.Unlock()
	if j.stop != nil {
		j.stop()
		defer func() { j.stop = j.listen(j.add) }()
	}
	act()
}

type entry struct {
	wm.Event
	times int
}

func (j *journal) add(e wm.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if isRoutine(e) {
		j.routine = record(j.routine, e, maxRoutineEvents)
	} else {
		j.notable = record(j.notable, e, maxNotableEvents)
	}
}

func isRoutine(e wm.Event) bool {
	return !e.ByOperator && slices.Contains([]wm.EventKind{wm.EventHighMark, wm.EventLowMark, wm.EventWarm, wm.EventResize, wm.EventDrain, wm.EventDropped}, e.Kind)
}

// record appends e, in the place of an earlier one that it only repeats.
func record(entries []entry, e wm.Event, most int) []entry {
	added := entry{e, 1}
	if i := slices.IndexFunc(entries, func(earlier entry) bool { return repeats(e, earlier.Event) }); i >= 0 {
		added.times += entries[i].times
		entries = slices.Delete(entries, i, i+1)
	} else if len(entries) == most {
		entries = slices.Delete(entries, 0, 1)
	}
	return append(entries, added)
}

// repeats is for the events that come by the hundred, from whichever route.
func repeats(e, earlier wm.Event) bool {
	if e.Kind != earlier.Kind || e.State != earlier.State || e.ByOperator != earlier.ByOperator {
		return false
	}
	// A program that steers all its routes in a loop, or an outage of them all, is one event.
	if e.Pool != earlier.Pool && e.Time.Sub(earlier.Time) < samplePeriod {
		return true
	}
	if e.ByOperator {
		return false
	}
	switch e.Kind {
	case wm.EventHighMark, wm.EventLowMark, wm.EventWarm, wm.EventDropped:
		return true
	case wm.EventDialFailed, wm.EventDialsFailing, wm.EventBreaker, wm.EventLeak, wm.EventPanic:
		return e.Time.Sub(earlier.Time) < dialErrLasts // so that an earlier outage keeps its own entry
	default:
		return false
	}
}

// events returns the journal, newest first.
func (j *journal) events(routeName func(poolName string) string) []event {
	j.mu.Lock()
	entries := slices.Concat(j.notable, j.routine)
	j.mu.Unlock()
	slices.SortStableFunc(entries, func(a, b entry) int { return a.Time.Compare(b.Time) })
	events := make([]event, 0, len(entries))
	for _, e := range slices.Backward(entries) {
		reason, _, _ := strings.Cut(e.Reason, ", acquired at\n") // a leak's stack is shown with its holder
		events = append(events, event{
			Time: e.Time, Kind: e.Kind.String(), Route: routeName(e.Pool), Reason: shown(reason), Count: e.Count, Error: errorText(e.Err),
			Routine: isRoutine(e.Event), ByOperator: e.ByOperator, Times: e.times,
		})
	}
	return events
}
