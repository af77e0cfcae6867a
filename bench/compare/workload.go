package compare

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
)

// A Workload is a pool's settings, its callers, and what befalls its server.
type Workload struct {
	// Name is what [Find] takes: a seed, or the name of a fixed workload.
	Name string
	// Seed decides the callers' arrivals and statements, which are the same in every run.
	Seed uint64

	Pool     Settings
	Server   fakepg.Behaviour
	Duration time.Duration // Closed loops stop then.
	Classes  []Class
	Faults   []Fault
	// Targets are what the new pool must reach, whatever the old one does.
	Targets []Target
	// DropInTargets are further ones that sqlpool has no means to meet. [Fixed] adds them to the Targets of the drop-in.
	DropInTargets []Target
}

// Settings describe both pools. The old pool gets those that it has.
type Settings struct {
	// SQL compares sqlpool with database/sql, and not the drop-in with pgxpool.
	SQL  bool
	Size int
	// Preset is the payments preset, with its sizes in proportion to Size.
	Preset         bool
	BreakerOff     bool
	AcquireTimeout time.Duration
	// Warm opens all connections before the workload begins.
	Warm bool
	// TwoHosts adds a second server, which is never at fault.
	TwoHosts bool
	// SharedName has the first host's name lead to that second server at every third lookup.
	SharedName bool
	// Keywords are added to the connection string.
	Keywords string
}

// A Limit is the way in which a caller gives up.
type Limit int

const (
	// NoLimit is a context that never ends.
	NoLimit Limit = iota
	// Deadline covers the waits and the statements.
	Deadline
	// Cancel is a context with no deadline that is cancelled, as under net/http.
	Cancel
	// AcquireDeadline covers only the wait for the connection.
	AcquireDeadline
)

// A Class is one kind of caller. It is an open loop if it has Arrivals, and a
// closed loop if it has Workers.
type Class struct {
	Name     string
	Arrivals []Arrivals
	Workers  int
	// A worker waits for Think after a success, and for Backoff after a failure.
	Think, Backoff time.Duration

	Limit     Limit
	Allowance time.Duration
	// Priority means nothing to the old pool.
	Priority pool.Priority
	// Tries is how often a request is made until it succeeds, if more than once.
	Tries int

	// Parts makes a request several calls in turn, with Pause between them. They split Hold in these proportions.
	Parts []float64
	Pause time.Duration
	// LimitEachCall gives each call of a request an Allowance of its own, under [pool.WithRequest].
	LimitEachCall bool
	// OneContext has each worker make all its requests under one context that could be cancelled.
	OneContext bool

	// A statement's time is lognormal, with the mean Hold and the shape Sigma.
	Hold  time.Duration
	Sigma float64
	// StuckShare of the statements run until they are cancelled, and WriteShare of them write.
	StuckShare, WriteShare float64
	// Linger is how long the caller keeps the connection after its statement.
	Linger time.Duration
	// Nested runs a second statement through the pool while it holds a connection.
	Nested bool
	// Serializable runs the statement in such a transaction.
	Serializable bool
}

// Arrivals are so many calls at random times in a period, or evenly spaced. In a
// period of no length they are a burst.
type Arrivals struct {
	From, To time.Duration
	Calls    int
	Even     bool
}

// A Fault befalls the first host at a time.
type Fault struct {
	Name string
	At   time.Duration
	// Strike acts once, and may be nil.
	Strike func(*fakepg.Server)
	// Change alters the server's behaviour for the time Lasts, and may be nil.
	Change func(*fakepg.Behaviour)
	Lasts  time.Duration
}

// A Target returns what a run has missed, or "".
type Target func(*Result) string

// String describes w: its pool, each class and each fault on a line of their own.
func (w Workload) String() string {
	lines := []string{fmt.Sprintf("%v; round trip %v, for %v", w.Pool, short(w.Server.RoundTrip), short(w.Duration)) +
		when(w.Server.DialTime > 0, ", dials %v more", short(w.Server.DialTime)) +
		when(w.Server.Cores > 0, ", %d cores", w.Server.Cores)}
	for _, c := range w.Classes {
		lines = append(lines, c.String())
	}
	for _, f := range w.Faults {
		lines = append(lines, fmt.Sprintf("at %v: %s", short(f.At), f.Name)+when(f.Change != nil && f.Lasts < forever, " for %v", short(f.Lasts)))
	}
	return strings.Join(lines, "\n")
}

func (s Settings) String() string {
	name := "drop-in"
	if s.SQL {
		name = "sqlpool"
	}
	return fmt.Sprintf("%s of %d", name, s.Size) + when(s.Preset, ", preset") + when(s.BreakerOff, ", breaker off") +
		when(s.AcquireTimeout > 0, ", acquire timeout %v", s.AcquireTimeout) + when(s.Warm, ", warm") +
		when(s.TwoHosts, ", two hosts") + when(s.SharedName, ", one name for two hosts") + when(s.Keywords != "", ", %s", s.Keywords)
}

func (c Class) String() string {
	text := c.Name + ":" + when(c.Workers > 0, " %d workers,", c.Workers) + when(c.Think > 0, " thinking %v,", short(c.Think))
	for _, a := range c.Arrivals {
		text += when(a.To == a.From, " %d at %v,", a.Calls, short(a.From)) +
			when(a.To > a.From, " %.4g/s from %v to %v,", float64(a.Calls)/(a.To-a.From).Seconds(), short(a.From), short(a.To))
	}
	limit := [...]string{Deadline: "deadline", Cancel: "cancel after", AcquireDeadline: "deadline on Acquire"}[c.Limit]
	return text + fmt.Sprintf(" hold %v", short(c.Hold)) + when(c.Sigma > 0, " (σ %.1f)", c.Sigma) +
		when(c.Limit == NoLimit, ", no deadline") + when(c.Limit != NoLimit, ", %s %v", limit, short(c.Allowance)) +
		when(c.LimitEachCall, " for each call") + when(c.OneContext, ", one context") +
		when(len(c.Parts) > 1, ", in %d calls %.2g", len(c.Parts), c.Parts) + when(c.Pause > 0, ", pauses of %v", short(c.Pause)) +
		when(c.Tries > 1, ", %d tries", c.Tries) + when(c.StuckShare > 0, ", %.2g%% stuck", 100*c.StuckShare) +
		when(c.WriteShare > 0, ", %.3g%% writes", 100*c.WriteShare) + when(c.Linger > 0, ", lingers %v", short(c.Linger)) +
		when(c.Priority != pool.Normal, ", %v priority", c.Priority) + when(c.Nested, ", nested") + when(c.Serializable, ", serializable")
}

func when(condition bool, format string, args ...any) string {
	if !condition {
		return ""
	}
	return fmt.Sprintf(format, args...)
}

// short rounds d to three digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
