//go:build explore

package main

import "github.com/tidemark-pool/tidemark/fuzz/explore/sched"

// race explores the threads until all have returned.
func race(threads ...func()) {
	for _, f := range threads {
		sched.Go(f)
	}
	sched.Race(sched.Rest)
	require(sched.Others() == 0, "a thread is blocked")
}

// raceFrozen stops victim dead before each of its steps in turn. The others
// must finish all the same, and so must the victim once it may go on.
func raceFrozen(victim func(), others ...func()) {
	frozen := sched.Go(victim)
	frozen.MayFreeze()
	var threads []*sched.Thread
	for _, f := range others {
		threads = append(threads, sched.Go(f))
	}
	sched.Race(sched.Rest)
	for _, t := range threads {
		require(t.Done(), "a frozen thread stopped another")
	}
	frozen.Thaw()
	sched.Rest()
	require(frozen.Done(), "a thread did not finish after it was thawed")
}

// inTurn joins calls into one thread.
func inTurn(calls ...func()) func() {
	return func() {
		for _, call := range calls {
			call()
		}
	}
}

// oneOf makes a scenario into one for each option.
func oneOf[T any](options ...T) T { return options[sched.Choose(len(options))] }

func require(ok bool, format string, args ...any) {
	if !ok {
		sched.Failf(format, args...)
	}
}

func must(err error) { require(err == nil, "%v", err) }
