package sqldiff_test

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A program is a setup and a tree of steps. Its outcome on the plain DB stays
// determined whichever steps are removed, which is what lets it shrink.
type program struct {
	setup
	cancellable bool // its context is one that could be cancelled
	steps       []step
}

// A step is one thing that a program does. do is given the body, since shrinking replaces it.
type step struct {
	text string
	do   func(s *scope, body []step)
	body []step
}

func (p program) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "on %s, limit %d, tenants %t, cancellable %t:\n", p.name, p.limit, p.tenants, p.cancellable)
	writeSteps(&text, p.steps, 1)
	return text.String()
}

func writeSteps(text *strings.Builder, steps []step, depth int) {
	for _, s := range steps {
		fmt.Fprintf(text, "%s%s\n", strings.Repeat("    ", depth), s.text)
		writeSteps(text, s.body, depth+1)
	}
}

// shrink removes steps from p for as long as it still fails, or until the time is up.
func shrink(p program, budget time.Duration, fails func(program) bool) program {
	deadline := time.Now().Add(budget)
	p.steps = shrinkSteps(p.steps, func(steps []step) bool {
		smaller := p
		smaller.steps = steps
		return time.Now().Before(deadline) && fails(smaller)
	})
	return p
}

func shrinkSteps(steps []step, fails func([]step) bool) []step {
	for size := (len(steps) + 1) / 2; size > 0; size /= 2 {
		for end := len(steps); end > 0; end -= size {
			if rest := slices.Concat(steps[:max(0, end-size)], steps[end:]); fails(rest) {
				steps = rest
			}
		}
	}
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].body = shrinkSteps(steps[i].body, func(body []step) bool {
			tried := slices.Clone(steps)
			tried[i].body = body
			return fails(tried)
		})
	}
	return steps
}
