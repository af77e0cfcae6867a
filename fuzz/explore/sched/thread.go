package sched

import (
	"iter"
	"runtime/debug"
)

// A Thread is one of a scenario's goroutines.
type Thread struct {
	id        int
	body      func()
	host      *coroutine
	until     condition // nil if it can run
	done      bool
	locked    int  // mutexes that it holds
	begun     bool // Begin has taken its next step for it
	freezable bool
	frozen    bool
	aside     bool
}

type condition interface{ holds() bool }

type conditionFunc func() bool

func (f conditionFunc) holds() bool { return f() }

func (t *Thread) canRun() bool { return !t.done && !t.frozen && (t.until == nil || t.until.holds()) }

// Done reports whether the thread has returned.
func (t *Thread) Done() bool { return t.done }

// MayFreeze lets the thread stop dead before any one of its steps, until Thaw.
func (t *Thread) MayFreeze() { t.freezable = true }

// Thaw ends MayFreeze.
func (t *Thread) Thaw() { t.freezable, t.frozen = false, false }

// A coroutine hosts one thread after another, since a new stack for each would
// take most of a run's time.
type coroutine struct {
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
}

var spare []*coroutine

func hire() *coroutine {
	if n := len(spare) - 1; n >= 0 {
		c := spare[n]
		spare = spare[:n]
		return c
	}
	c := new(coroutine)
	c.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		c.suspend = suspend
		for more := true; more; more = suspend(struct{}{}) {
			live.host(live.current)
			spare = append(spare, c)
		}
	})
	return c
}

func (r *run) host(t *Thread) {
	defer func() {
		if p := recover(); p != nil {
			Failf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	t.body()
	t.done = true
	r.handOver(r.pick())
}

// Go starts f as a thread.
func Go(f func()) *Thread {
	t := &Thread{id: live.started, body: f}
	live.started++
	live.threads = append(live.threads, t)
	return t
}

// GoAside starts a thread that shares nothing with the scenario but a mutex. It
// runs when no other can, and is not explored: that would multiply the schedules
// and show nothing.
func GoAside(f func()) { Go(f).aside = true }

// Step comes before each access to shared state. Any other thread may run here.
func Step() { live.await(nil) }

// Gosched stands in for runtime.Gosched.
func Gosched() { Step() }

// Begin takes the thread's next step early, so that a call that follows starts
// at the same instant as its first access. It lets a check know what came before the call.
func Begin() {
	Step()
	live.current.begun = true
}

// Await blocks the thread until ready, which must take no step, returns true.
func Await(ready func() bool) { live.await(conditionFunc(ready)) }

// Rest blocks the scenario's own thread until no other can run.
func Rest() {
	live.resting = true
	Await(func() bool { return !live.resting })
}

// Others returns how many threads besides the caller have yet to return.
func Others() (n int) {
	for _, t := range live.threads {
		if !t.done && t != live.current {
			n++
		}
	}
	return n
}

// Processor stands in for the id of the processor that runs the thread.
func Processor() int { return live.current.id % Processors }

// Processors is how many the scenario appears to have.
const Processors = 2
