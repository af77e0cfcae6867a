package pool

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

const traceDepth = 16

// A trace records where and when a loan was made.
type trace struct {
	generation uint64
	at         instant
	callers    [traceDepth]uintptr
	depth      int
	reported   bool // guarded by Pool.mu
}

func newTrace(loan word, now instant) *trace {
	t := &trace{generation: loan.generation(), at: now}
	// Callers, newTrace and acquireSlow are of no interest.
	t.depth = runtime.Callers(3, t.callers[:])
	return t
}

// currentTrace returns the trace of the loan that is out, if there is one.
func (s *slot[T]) currentTrace() *trace {
	t, w := s.trace.Load(), s.load()
	if t == nil || w.owner() != lent || w.generation() != t.generation {
		return nil
	}
	return t
}

func (t *trace) describe(now instant) string {
	var b strings.Builder
	fmt.Fprintf(&b, "held for %v, acquired at", (now - t.at).Round(time.Millisecond))
	for frames, more := runtime.CallersFrames(t.callers[:t.depth]), t.depth > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		fmt.Fprintf(&b, "\n\t%s (%s:%d)", f.Function, f.File, f.Line)
	}
	return b.String()
}

// reportLeaks reports each overdue loan once. The holder keeps the connection:
// taking it back would share it.
func (p *Pool[T]) reportLeaks(now instant) {
	for _, s := range p.slots {
		if t := s.currentTrace(); t != nil && !t.reported && now-t.at >= p.cfg.LeakThreshold {
			t.reported = true
			p.totals.Leaks++
			p.emit(wm.Event{Kind: wm.EventLeak, Reason: "a connection has been " + t.describe(now), Count: 1})
		}
	}
}
