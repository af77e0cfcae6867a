package pool

import (
	"fmt"
	"iter"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/wm"
)

const traceDepth = 32 // database/sql alone puts a dozen calls above the program

// A tracer makes the gate say whether loans are traced: always under Config.LeakThreshold,
// and otherwise for as long as RecordStacks asked.
type tracer struct {
	gate   *gate
	clock  *clock.Clock
	always bool

	mu    sync.Mutex
	until clock.Instant
}

func (t *tracer) init(g *gate, c *clock.Clock, always bool) {
	t.gate, t.clock, t.always = g, c, always
	g.set(tracing, always)
}

func (t *tracer) recordFor(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = clock.After(t.clock.Now(), max(0, d))
	t.gate.set(tracing, t.always || d > 0)
}

// timeLeft also ends a recording whose time is up, which is why the pool's timer calls it.
func (t *tracer) timeLeft(now clock.Instant) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gate.set(tracing, t.always || now < t.until)
	return max(0, t.until-now)
}

// A trace records where and when a loan was made.
type trace struct {
	generation uint64
	at         clock.Instant
	callers    [traceDepth]uintptr
	depth      int
	reported   bool // guarded by Pool.mu
}

// newTrace leaves the stack for its caller to fill in.
func newTrace(loan idle.Word, now clock.Instant) *trace {
	return &trace{generation: loan.Generation(), at: now}
}

// tracesOfLoans yields the trace of each loan that is out, if it has one.
func tracesOfLoans[T any](slots *idle.Set[slotData[T]]) iter.Seq[*trace] {
	return func(yield func(*trace) bool) {
		for _, s := range slots.Slots() {
			t, w := s.Data.trace.Load(), s.Load()
			if t != nil && w.Owner() == idle.Lent && w.Generation() == t.generation && !yield(t) {
				return
			}
		}
	}
}

func (t *trace) describe(now clock.Instant) string {
	return fmt.Sprintf("held for %v, acquired at\n\t%s", (now - t.at).Round(time.Millisecond), strings.Join(t.stack(), "\n\t"))
}

func (t *trace) stack() (calls []string) {
	for frames, more := runtime.CallersFrames(t.callers[:t.depth]), t.depth > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		calls = append(calls, fmt.Sprintf("%s (%s:%d)", f.Function, f.File, f.Line))
	}
	return calls
}

// reportLeaks reports each overdue loan once, and returns how many. The holder keeps the
// connection, since taking it back would give it two users. It needs Pool.mu.
func reportLeaks(loans iter.Seq[*trace], threshold time.Duration, now clock.Instant, events *reporter) (n int64) {
	for t := range loans {
		if !t.reported && now-t.at >= threshold {
			t.reported = true
			n++
			events.emit(wm.Event{Kind: wm.EventLeak, Reason: "a connection has been " + t.describe(now), Count: 1})
		}
	}
	return n
}
