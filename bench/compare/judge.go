package compare

import (
	"fmt"
	"slices"
)

// A margin says what is clearly more than a figure: so many times it, plus so much.
type margin struct{ times, plus float64 }

var (
	failureMargin = margin{1.5, 0.02}  // It applies to the share of a class's calls that fail.
	latencyMargin = margin{1.5, 0.020} // It applies to a class's 90th percentile, in seconds.
	dialMargin    = margin{3, 50}
)

// A pool that serves more may be slower, and dial more. It must be more by this share of the calls.
const servesMoreShare = 0.01

// Kinds of [Finding].
const (
	KindFailures = "failures"
	KindLatency  = "latency"
	KindDials    = "dials"
	KindBackends = "backends"
	KindTarget   = "target"
	KindBroken   = "broken"
)

// A Finding is one way in which two pools clearly differ.
type Finding struct{ Kind, Text string }

// A Verdict says where the new pool is worse than the old one, and where it is
// better. A workload with any Worse has failed.
type Verdict struct {
	Worse, Better []Finding
}

// A figure is one measure of the old pool's runs, and of one of the new pool's.
type figure struct {
	old []float64
	new float64
}

func (f figure) usual() (mean float64) {
	for _, old := range f.old {
		mean += old / float64(len(f.old))
	}
	return mean
}

// noise is the most that two runs of the old pool differ by.
func (f figure) noise() float64 { return slices.Max(f.old) - slices.Min(f.old) }

func (f figure) rose(m margin) bool { return f.new > m.times*f.usual()+m.plus+f.noise() }
func (f figure) fell(m margin) bool { return f.usual() > m.times*f.new+m.plus+f.noise() }

func (f figure) format(unit string, factor float64) string {
	low, high := fmt.Sprintf("%.0f", factor*slices.Min(f.old)), fmt.Sprintf("%.0f", factor*slices.Max(f.old))
	return fmt.Sprintf("%.0f%s, against %s%s%s", factor*f.new, unit, low, when(high != low, " to %s", high), unit)
}

// A judgement is the making of a Verdict.
type judgement struct {
	Verdict
	old  []*Result
	next *Result
}

func (j *judgement) measure(of func(*Result) float64) figure {
	f := figure{new: of(j.next)}
	for _, old := range j.old {
		f.old = append(f.old, of(old))
	}
	return f
}

func (j *judgement) note(worse, better bool, kind, text string) {
	if worse {
		j.Worse = append(j.Worse, Finding{kind, text})
	} else if better {
		j.Better = append(j.Better, Finding{kind, text})
	}
}

// serves says whether the new pool serves more of some calls than the old one, or fewer.
func (j *judgement) serves(calls func(*Result) []Call) (more, fewer bool) {
	f := j.measure(func(r *Result) float64 { return float64(count(calls(r), Served.of)) })
	slack := servesMoreShare * float64(len(calls(j.old[0])))
	return f.new > f.usual()+slack, f.new < f.usual()-slack
}

// Judge compares a run of the new pool with one or more of the old one.
func Judge(w *Workload, old []*Result, next *Result) Verdict {
	j := judgement{old: old, next: next}
	for class := range w.Classes {
		if !w.yields(class) {
			j.judgeClass(w, class)
		}
	}

	more, fewer := j.serves(func(r *Result) []Call { return slices.Concat(r.Calls...) })
	dials := j.measure(func(r *Result) float64 { return float64(r.Dials) })
	j.note(!more && dials.rose(dialMargin), !fewer && dials.fell(dialMargin), KindDials, "dials: "+dials.format("", 1))

	// Any number of backends within the limit is in order. So is one abandoned backend for each slot.
	limit := w.Pool.capacity()
	backends, allowed := j.measure(func(r *Result) float64 { return float64(max(r.Backends, limit)) }), margin{1, float64(limit)}
	j.note(backends.rose(allowed), backends.fell(allowed), KindBackends, "backends at once: "+backends.format("", 1))

	for _, target := range w.Targets {
		miss := target(next)
		j.note(miss != "", false, KindTarget, miss)
	}
	return j.Verdict
}

func (j *judgement) judgeClass(w *Workload, index int) {
	class := &w.Classes[index]
	calls := func(r *Result) []Call { return r.Calls[index] }
	share := func(n int, r *Result) float64 { return float64(n) / float64(max(len(calls(r)), 1)) }

	failures := j.measure(func(r *Result) float64 { return share(count(calls(r), failed), r) })
	charged := failures
	charged.new -= share(askedFor(w, index, j.old[0], calls(j.next)), j.next)
	j.note(charged.rose(failureMargin), failures.fell(failureMargin), KindFailures,
		fmt.Sprintf("%s: of %d calls, those that fail are %s", class.Name, len(calls(j.next)), failures.format("%", 100)))

	more, fewer := j.serves(calls)
	p90 := j.measure(func(r *Result) float64 { return latency(calls(r), 0.9).Seconds() })
	if p90.usual() > 0 && p90.new > 0 { // A pool that serves nobody has no latency.
		j.note(!more && p90.rose(latencyMargin), !fewer && p90.fell(latencyMargin), KindLatency,
			fmt.Sprintf("%s: the 90th percentile is %s", class.Name, p90.format(" ms", 1000)))
	}
}
