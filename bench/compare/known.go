package compare

import "fmt"

// A harm is one that Tidemark is known to do in a workload.
type harm struct {
	kind  string
	most  float64 // the bound on [Finding.Size]
	cause string
}

var knownHarm = map[string]harm{}

// Surprises returns what is unexpected in the verdict on a workload: harm that is not
// known, known harm that has passed its bound, or known harm that is gone.
func Surprises(name string, v Verdict) []string { return surprises(knownHarm[name], v) }

// KnownCause returns why a workload is known to be harmed, or "".
func KnownCause(name string) string { return knownHarm[name].cause }

func surprises(known harm, v Verdict) (texts []string) {
	if known.kind != "" && len(v.Worse) == 0 {
		return []string{"the known harm is cured: take it out of known.go"}
	}
	for _, f := range v.Worse {
		if f.Kind != known.kind {
			texts = append(texts, f.Text)
		} else if f.Size > known.most {
			texts = append(texts, fmt.Sprintf("%s; the known harm is a difference of %.0f at most", f.Text, known.most))
		}
	}
	return texts
}
