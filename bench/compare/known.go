package compare

import "fmt"

// A harm is one that Tidemark is known to do in a workload.
type harm struct {
	most  bounds
	cause string
}

// bounds has the largest [Finding.Size] of each kind.
type bounds map[string]float64

var knownHarm = map[string]harm{
	"1": {bounds{KindFailures: 65},
		"nested acquires can never succeed on a pool of one, and those that are served late hold it from the others"},
	"28": {bounds{KindLatency: 1400},
		"nested acquires block the pool, and a patient caller goes ahead only when it has waited twice as long as those who cancel"},
	"49": {bounds{KindFailures: 130},
		"in a slow spell sqlpool gives more turns to impatient callers than database/sql's random order does"},
	"requests-60": {bounds{KindFailures: 95, KindHalfDone: 65},
		"nested acquires block the pool for longer in order of arrival than in database/sql's random order"},
	"83": {bounds{KindFailures: 180},
		"the queue is about as long as one class's deadline, and an outage that fails fewer waiters leaves it longer"},
	"requests-114": {bounds{KindFailures: 85},
		"requests of ten calls now finish, and take capacity from the others"},
	"157": {bounds{KindFailures: 130, KindLatency: 350},
		"a released connection goes to a waiter whose timeout destroys it, where pgxpool makes that waiter dial"},
	"181": {bounds{KindFailures: 70},
		"writes that pgxpool fails at once on a standby now succeed, and take capacity from the others"},
	"requests-270": {bounds{KindDials: 100},
		"the controller doubles the limit to shorten the queue"},
}

// Surprises returns what is unexpected in the verdict on a workload: harm that is not
// known, known harm that has passed its bound, or known harm that is gone.
func Surprises(name string, v Verdict) []string { return surprises(knownHarm[name], v) }

// KnownCause returns why a workload is known to be harmed, or "".
func KnownCause(name string) string { return knownHarm[name].cause }

func surprises(known harm, v Verdict) (texts []string) {
	if known.most != nil && len(v.Worse) == 0 {
		return []string{"the known harm is cured: take it out of known.go"}
	}
	for _, f := range v.Worse {
		if most, isKnown := known.most[f.Kind]; !isKnown {
			texts = append(texts, f.Text)
		} else if f.Size > most {
			texts = append(texts, fmt.Sprintf("%s; the known harm is a difference of %.0f at most", f.Text, most))
		}
	}
	return texts
}
