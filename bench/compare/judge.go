package compare

import (
	"fmt"
	"slices"
)

const (
	// A change in a number of requests counts from this many, and this share of all.
	fewestRequests, smallestShare = 20, 0.05
	// A pool that serves more may be slower, and dial more. It must be more by this share of the requests.
	servesMoreShare = 0.01
	// With fewer requests served, a 90th percentile is that of a handful.
	fewestForLatency = 50
)

var (
	latencyMargin = margin{1.5, 20} // It applies to a class's 90th percentile, in milliseconds.
	dialMargin    = margin{3, 50}
)

// Kinds of [Finding].
const (
	KindFailures = "failures"
	KindHalfDone = "half done"
	KindLatency  = "latency"
	KindDials    = "dials"
	KindBackends = "backends"
	KindTarget   = "target"
	KindBroken   = "broken"
)

// A Finding is one way in which two pools clearly differ.
type Finding struct {
	Kind, Text string
	// Size is the difference, in requests, milliseconds, dials or backends.
	Size float64
}

// A Verdict says where the new pool differs from the old one. A workload with any Worse is harmed.
type Verdict struct {
	Worse, Better []Finding
	// Traded is what a class pays in a workload in which clearly more requests are served in all.
	Traded []Finding
}

// A Pair is a run of each pool, with the same requests and faults.
type Pair struct{ Old, New *Result }

// Judge compares the pools over several pairs of runs.
func Judge(w *Workload, pairs []Pair) Verdict {
	j := judgement{workload: w, pairs: pairs}
	return j.decide()
}

// isSuspect reports whether one pair shows enough harm to be worth more runs: half of what would count.
func isSuspect(w *Workload, pair Pair) bool {
	j := judgement{workload: w, pairs: []Pair{pair}, screens: true}
	verdict := j.decide()
	return len(verdict.Worse)+len(verdict.Traded) > 0
}

// A judgement is the making of a Verdict.
type judgement struct {
	Verdict
	workload *Workload
	pairs    []Pair
	screens  bool
}

func (j *judgement) decide() Verdict {
	all := func(r *Result) []Call { return slices.Concat(r.Calls...) }
	served := j.count(all, Served.of)
	for class := range j.workload.Classes {
		if !j.workload.yields(class) {
			j.judgeClass(class)
		}
	}
	if served.rose(countMargin(mean(j.count(all, failed).old))) {
		j.Traded, j.Worse = j.Worse, nil
	}

	more, fewer := j.serves(all)
	dials := j.measure(func(r *Result) float64 { return float64(r.Dials) })
	j.note(!more && j.rose(dials, dialMargin), !fewer && dials.fell(dialMargin), KindDials, "dials", dials)

	// Any number of backends within the limit is in order. So is one abandoned backend for each slot.
	limit := j.workload.Pool.capacity()
	backends := j.measure(func(r *Result) float64 { return float64(max(r.Backends, limit)) })
	allowed := margin{1, float64(limit)}
	j.note(backends.rose(allowed), backends.fell(allowed), KindBackends, "backends at once", backends)
	return j.Verdict
}

// judgeClass counts the requests that are served, not those that fail. The two differ in
// a closed loop, where a worker that fails sooner also asks more often.
func (j *judgement) judgeClass(index int) {
	name := j.workload.Classes[index].Name
	calls := func(r *Result) []Call { return r.Calls[index] }
	clearly := countMargin(j.requests(calls))

	served, halfDone := j.count(calls, Served.of), j.count(calls, failedHalfDone)
	excused := figure{old: served.old, new: slices.Clone(served.new)}
	for i, pair := range j.pairs {
		asked := askedFor(j.workload, index, pair.Old, calls(pair.New))
		excused.new[i] += float64(asked)
		if !j.workload.Classes[index].showsRequests() {
			halfDone.new[i] -= float64(min(asked, count(calls(pair.New), refusedHalfDone)))
		}
	}
	what := fmt.Sprintf("%s: of %.0f requests, those served", name, j.requests(calls))
	j.note(j.rose(excused.swapped(), clearly), served.rose(clearly), KindFailures, what, served)

	// A pool that begins no request leaves none half done, so each further one that is served makes up for one.
	outweighs := j.rose(halfDone, clearly) && j.rose(halfDone.minus(excused), clearly)
	j.note(outweighs, halfDone.fell(clearly), KindHalfDone, name+": requests that fail half done", halfDone)

	var p90 figure
	for i, pair := range j.pairs {
		if min(served.old[i], served.new[i]) >= fewestForLatency {
			p90.old = append(p90.old, 1000*latency(calls(pair.Old), 0.9).Seconds())
			p90.new = append(p90.new, 1000*latency(calls(pair.New), 0.9).Seconds())
		}
	}
	if 2*len(p90.old) >= len(j.pairs) {
		more, fewer := j.serves(calls)
		j.note(!more && j.rose(p90, latencyMargin), !fewer && p90.fell(latencyMargin), KindLatency, name+": the 90th percentile in ms", p90)
	}
}

func (j *judgement) rose(f figure, m margin) bool {
	if j.screens {
		m = m.halved()
	}
	return f.rose(m)
}

func (j *judgement) measure(of func(*Result) float64) (f figure) {
	for _, pair := range j.pairs {
		f.old, f.new = append(f.old, of(pair.Old)), append(f.new, of(pair.New))
	}
	return f
}

func (j *judgement) count(calls func(*Result) []Call, matches func(Call) bool) figure {
	return j.measure(func(r *Result) float64 { return float64(count(calls(r), matches)) })
}

// requests returns how many of them the old pool is given in a run.
func (j *judgement) requests(calls func(*Result) []Call) float64 {
	return mean(j.measure(func(r *Result) float64 { return float64(len(calls(r))) }).old)
}

func countMargin(of float64) margin { return margin{1, max(fewestRequests, smallestShare*of)} }

// serves says whether the new pool serves more of some requests than the old one, or fewer.
func (j *judgement) serves(calls func(*Result) []Call) (more, fewer bool) {
	rise, slack := j.count(calls, Served.of).rise(), servesMoreShare*j.requests(calls)
	return rise > slack, rise < -slack
}

func (j *judgement) note(worse, better bool, kind, what string, f figure) {
	finding := Finding{kind, fmt.Sprintf("%s: %.0f, against %.0f", what, mean(f.new), mean(f.old)), max(f.rise(), -f.rise())}
	if worse {
		j.Worse = append(j.Worse, finding)
	} else if better {
		j.Better = append(j.Better, finding)
	}
}
