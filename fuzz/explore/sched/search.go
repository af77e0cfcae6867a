package sched

import (
	"math/rand/v2"
	"slices"
)

// A Violation is a run that failed.
type Violation struct {
	Fault    string
	Schedule Schedule
}

// Explore runs scenario under every schedule with at most the given number of
// preemptions: switches away from a thread that could have gone on. It returns
// how many distinct schedules that is, or a violation with the fewest preemptions.
func Explore(scenario func(), preemptions int) (schedules int, v *Violation) {
	for bound := 0; bound <= preemptions && v == nil; bound++ {
		schedules, v = descend(scenario, nil, bound)
	}
	return schedules, v
}

// descend runs prefix, and then each schedule that adds turns after its last.
// No two have the same turns, so none is counted twice.
func descend(scenario func(), prefix Schedule, preemptions int) (schedules int, v *Violation) {
	f := follower{ahead: prefix, canPreempt: preemptions > 0}
	if fault := f.run(scenario, nil); fault != "" {
		return 1, &Violation{fault, slices.Clone(prefix)}
	}
	for _, fork := range f.forks {
		left := preemptions
		if fork.preempts {
			left--
		}
		for option := 1; option < fork.options; option++ {
			n, v := descend(scenario, append(prefix, turn{fork.point, option}), left)
			if schedules += n; v != nil {
				return schedules, v
			}
		}
	}
	return schedules + 1, nil
}

// A follower takes the turns of a schedule, and notes the forks after the last.
type follower struct {
	ahead      Schedule
	canPreempt bool
	forks      []fork
}

type fork struct {
	point, options int
	preempts       bool
}

func (f *follower) run(scenario func(), t *trace) string {
	fault := execute(scenario, f, t)
	if fault == "" && len(f.ahead) > 0 {
		return "the schedule does not fit: the code has changed, or is not deterministic"
	}
	return fault
}

func (f *follower) mayPreempt(point int) bool {
	if len(f.ahead) > 0 {
		return f.ahead[0].point == point
	}
	return f.canPreempt
}

func (f *follower) choose(point, options int, preempts bool) int {
	if len(f.ahead) == 0 {
		f.forks = append(f.forks, fork{point, options, preempts})
	} else if next := f.ahead[0]; next.point == point && next.option < options {
		f.ahead = f.ahead[1:]
		return next.option
	}
	return 0
}

// Sample runs scenario under random schedules, which have no bound on
// preemptions, and returns the first violation.
func Sample(scenario func(), runs int, seed uint64) *Violation {
	g := gambler{random: rand.New(rand.NewPCG(seed, 0))}
	for range runs {
		g.taken, g.odds = nil, 2<<g.random.IntN(6)
		if fault := execute(scenario, &g, nil); fault != "" {
			return &Violation{fault, g.taken}
		}
	}
	return nil
}

// A gambler preempts once in odds steps.
type gambler struct {
	random *rand.Rand
	odds   int
	taken  Schedule
}

func (g *gambler) mayPreempt(int) bool { return g.random.IntN(g.odds) == 0 }

func (g *gambler) choose(point, options int, _ bool) int {
	option := g.random.IntN(options)
	if option > 0 {
		g.taken = append(g.taken, turn{point, option})
	}
	return option
}
