package pool_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

type (
	conn      = *fakeconn.Conn
	config    = pool.Config[conn]
	lease     = pool.Lease[conn]
	behaviour = fakeconn.Behaviour
)

const ms = time.Millisecond

// controlled switches a rig's controller on, with its defaults.
var controlled = wm.Config{HighMark: 80}

// A rig is a pool and the server behind it. When its test ends, it checks that
// every connection was closed and that MaxCapacity was never exceeded.
type rig struct {
	*pool.Pool[conn]
	*testing.T
	server *fakeconn.Server

	mu     sync.Mutex
	events []wm.Event
	leases []lease
}

// bubble runs test in virtual time, where a goroutine that outlives the pool fails it.
func bubble(t *testing.T, cfg config, b behaviour, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, cfg, b)) })
}

// newRig leaves the controller off unless cfg tunes it, so that counts are exact.
func newRig(t *testing.T, cfg config, b behaviour) *rig {
	t.Helper()
	return rigOn(t, fakeconn.NewServer(t, b), cfg)
}

func rigOn(t *testing.T, server *fakeconn.Server, cfg config) *rig {
	t.Helper()
	r := &rig{T: t, server: server}
	cfg.DisableController = cfg.Controller == wm.Config{}
	if cfg.OnEvent == nil {
		cfg.OnEvent = func(e wm.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, e)
		}
	}
	var err error
	r.Pool, err = pool.New(server.Wire(cfg))
	r.must(err)
	t.Cleanup(r.finish)
	return r
}

func (r *rig) finish() {
	r.mu.Lock()
	leases := r.leases
	r.mu.Unlock()
	releaseAll(leases)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	r.must(r.Shutdown(ctx))
	if c, most := r.server.Counts(), r.Stats().MaxCapacity; c.Size != 0 || c.PeakSize > most {
		r.Errorf("after Close the server has seen %+v, of a pool of at most %d", c, most)
	}
}

func releaseAll(leases []lease) {
	for _, l := range leases {
		l.Release()
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) is(err error, targets ...error) {
	r.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			r.Fatalf("got the error %v, want %v", err, target)
		}
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func between[N int | int64 | float64 | time.Duration](r *rig, what string, got, least, most N) {
	r.Helper()
	if got < least || got > most {
		r.Errorf("%s: got %v, want from %v to %v", what, got, least, most)
	}
}

// pass lets d of virtual time go by, and all that is due by then happen.
func (*rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// seen returns the server's counts once the pool has come to rest.
func (r *rig) seen() fakeconn.Counts {
	synctest.Wait()
	return r.server.Counts()
}

func (r *rig) expect(active, idle, waiting int) {
	r.Helper()
	synctest.Wait()
	s := r.Stats()
	r.equal("active, idle and waiting", [3]int{s.ActiveConnections, s.IdleConnections, s.WaitingRequests}, [3]int{active, idle, waiting})
}

func (r *rig) eventsOf(kind wm.EventKind) []wm.Event {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e wm.Event) bool { return e.Kind != kind })
}

func (r *rig) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	r.Cleanup(cancel)
	return ctx
}

// take borrows a connection, which goes back when the test ends at the latest.
func (r *rig) take() lease {
	r.Helper()
	l, err := r.Acquire(r.within(time.Hour))
	r.must(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases = append(r.leases, l)
	return l
}

func (r *rig) hold(n int) []lease {
	r.Helper()
	leases := make([]lease, n)
	for i := range leases {
		leases[i] = r.take()
	}
	return leases
}

// warm leaves n connections idle, and returns them in the order of their release.
func (r *rig) warm(n int) (conns []conn) {
	r.Helper()
	for _, l := range r.hold(n) {
		conns = append(conns, l.Value())
		l.Release()
	}
	return conns
}

func (r *rig) resize(to int) {
	r.Helper()
	_, err := r.ResizePool(r.Context(), to)
	r.must(err)
}

// A caller is a call of Acquire on its own goroutine.
type caller struct {
	lease
	err    error
	waited time.Duration
	cancel context.CancelFunc
	ended  chan struct{}
}

// ask returns once its caller, which has no deadline, is served, refused or asleep.
func (r *rig) ask() *caller { return r.askWith(r.Context()) }

func (r *rig) askWith(ctx context.Context) *caller {
	ctx, cancel := context.WithCancel(ctx)
	c := &caller{cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		start := time.Now()
		c.lease, c.err = r.Acquire(ctx)
		c.waited = time.Since(start)
	}()
	r.Cleanup(func() { c.wait().Release() })
	synctest.Wait()
	return c
}

func (r *rig) askMany(n int) []*caller {
	callers := make([]*caller, n)
	for i := range callers {
		callers[i] = r.ask()
	}
	return callers
}

func (c *caller) done() bool {
	synctest.Wait()
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *caller) served() bool { return c.done() && c.err == nil }

// wait gives up after an hour, since the pool's timers would keep a bubble alive for ever.
func (c *caller) wait() *caller {
	defer time.AfterFunc(time.Hour, c.cancel).Stop()
	<-c.ended
	return c
}

// query is a request that holds a connection for d, and ends its lease as a driver would.
func (r *rig) query(d time.Duration) load.Request {
	return r.queries(func() time.Duration { return d })
}

func (r *rig) queries(hold func() time.Duration) load.Request {
	return func(ctx context.Context, acquired func()) error {
		l, err := r.Acquire(ctx)
		if err != nil {
			return err
		}
		acquired()
		if err = l.Value().Use(ctx, hold()); err != nil {
			l.Fail(err)
		}
		l.Release()
		return err
	}
}

// offer sends requests at random times, at an average rate a second.
func (r *rig) offer(rate float64, lasts, timeout time.Duration, request load.Request) load.Results {
	return load.Start(timeout).Run(r.Context(), load.Poisson(1, load.Steady(rate, lasts)), request)
}

// meanwhile runs f beside the test, and returns a function that waits for its result.
func meanwhile[T any](r *rig, f func() T) func() T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	result := sync.OnceValue(func() T { return <-done })
	r.Cleanup(func() { result() })
	return result
}

var eventually = poll.Until
