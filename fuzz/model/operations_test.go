package model_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// The commoner ones stand here more than once.
var operations = []func(*run){
	(*run).acquire, (*run).acquire, (*run).acquire, (*run).acquire, (*run).acquire, (*run).acquire,
	(*run).release, (*run).release, (*run).release, (*run).discard, (*run).endAgain, (*run).cancel,
	(*run).resize, (*run).drain, (*run).resetPeak, (*run).setCircuit, (*run).upset,
}

func (r *run) acquire() {
	r.note("Acquire")
	ctx, cancel := context.WithCancel(r.Context())
	a, c := &acquire{cancel: cancel, done: make(chan struct{})}, r.model.acquire()
	r.calls[c] = a
	hot := r.last
	if r.last = nil; hot != nil && hot.Closed() || c.err != nil {
		hot = nil
	}
	go func() {
		defer close(a.done)
		a.lease, a.err = r.pool.Acquire(ctx)
	}()
	if synctest.Wait(); hot != nil {
		agree(r, "whether it got the connection released last", a.returned() && a.lease.Value() == hot, true)
	}
}

// endLoan ends some loan in the model, and returns its lease: the zero one if none is out.
func (r *run) endLoan(name string, reusable bool, verdict wm.CircuitState) (l pool.Lease[*fakeconn.Conn]) {
	if len(r.model.holders) == 0 {
		return l
	}
	i := r.choose(len(r.model.holders))
	r.note("%s loan %d", name, i)
	c := r.model.holders[i]
	l = r.calls[c].lease
	delete(r.calls, c)
	r.ended = append(r.ended, l)
	r.model.end(c, reusable, verdict)
	return l
}

func (r *run) release() {
	l := r.endLoan("Release", true, wm.CircuitClosed)
	if l.Release(); len(r.model.queue) == 0 {
		r.last = l.Value()
	}
}

func (r *run) discard() {
	if r.oneIn(2) {
		r.endLoan("Fail", false, wm.CircuitOpen).Fail(fakeconn.ErrKilled)
	} else if !r.oneIn(3) {
		r.endLoan("Destroy", false, wm.CircuitHalfOpen).Destroy()
	} else if l := r.endLoan("Detach", false, wm.CircuitHalfOpen); l.Value() != nil {
		l.Detach()
		_ = l.Value().Close()
	}
}

func (r *run) endAgain() {
	if len(r.ended) > 0 {
		i := r.choose(len(r.ended))
		r.note("end old lease %d again", i)
		r.ended[i].Release()
		r.ended[i].Fail(fakeconn.ErrKilled)
	}
}

func (r *run) cancel() {
	if len(r.model.queue) > 0 {
		i := r.choose(len(r.model.queue))
		r.note("cancel waiter %d", i)
		c := r.model.queue[i]
		r.calls[c].cancel()
		r.model.cancel(c, context.Canceled)
	}
}

func (r *run) resize() {
	size := r.choose(r.model.maxCapacity + 2)
	r.note("ResizePool(%d)", size)
	_, err := r.pool.ResizePool(r.Context(), size)
	agree(r, "whether it worked", err == nil, r.model.resize(size))
}

func (r *run) drain() {
	target := r.choose(3)
	r.note("DrainIdleConnections(%d)", target)
	closed, _ := r.pool.DrainIdleConnections(r.Context(), target)
	agree(r, "connections drained", closed, r.model.drain(target))
}

func (r *run) resetPeak() {
	r.note("ResetPeak")
	r.pool.ResetPeak()
	r.model.peak, r.model.peakIdle, r.model.peakWaiting = len(r.model.holders), 0, 0
}

func (r *run) setCircuit() {
	// Mostly the next state round, or an open breaker would waste the run.
	to := wm.CircuitState(r.choose(3))
	for range 1 + r.choose(2) {
		r.note("SetCircuitBreaker(%v)", to)
		err := r.pool.SetCircuitBreaker(r.Context(), to)
		agree(r, "whether it worked", err == nil, !r.model.shut && r.model.operate(to))
		to = wm.CircuitHalfOpen
	}
}

// upset makes one of the changes that concern every connection.
func (r *run) upset() {
	switch m := &r.model; {
	case r.oneIn(16):
		r.note("Shutdown")
		over, cancel := context.WithCancel(r.Context())
		cancel()
		_ = r.pool.Shutdown(over) // says that connections are still out, or closing
		m.shutDown()
	case m.down:
		r.note("dials work")
		r.server.Set(fakeconn.Behaviour{})
		m.down = false
	case r.oneIn(3):
		r.note("dials fail")
		r.server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrPassword})
		m.down = true
	case r.oneIn(2):
		r.note("Reset")
		r.pool.Reset()
		m.reset()
	default:
		r.note("idle connections die; Recheck")
		r.server.Each(func(conn *fakeconn.Conn) {
			if !slices.ContainsFunc(m.holders, func(c *call) bool { return r.calls[c].lease.Value() == conn }) {
				conn.Kill()
			}
		})
		r.pool.Recheck()
		m.idle = 0
	}
}

const longestScript = 400

func seeded(seed uint64) []byte {
	random, s := rand.New(rand.NewPCG(seed, 0)), make([]byte, longestScript)
	for i := range s {
		s[i] = byte(random.Uint32())
	}
	return s
}

func FuzzOperations(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(seeded(seed))
	}
	f.Fuzz(func(t *testing.T, s []byte) { play(t, s[:min(len(s), longestScript)]) })
}

func TestSeededOperationsAgreeWithTheModel(t *testing.T) {
	for seed := range uint64(200) {
		if play(t, seeded(seed)); t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}
