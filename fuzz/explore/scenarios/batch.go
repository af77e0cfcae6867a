//go:build explore

package main

import (
	"context"
	"errors"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
)

// In these scenarios callers share a connection, as those of pgxpool's Pipelined do.
var batchScenarios = []scenario{
	{"batch/take-along", func() {
		r, l := newBatchRig()
		r.queue(1)
		r.play(l.release, r.newSharer().call)
	}, 1, 3},
	{"batch/beside-borrower", func() {
		r, l := newBatchRig()
		r.queue(1)
		r.play(l.release, r.newSharer().call, r.cycle)
	}, 0, 2},
	{"batch/leave", func() {
		r, l := newBatchRig()
		sharers := r.queue(2)
		r.play(l.release, oneOf(sharers...).cancel)
	}, 1, 3},
	{"batch/all-leave", func() {
		r, l := newBatchRig()
		sharers := r.queue(2)
		sharers[1].stuck = true
		r.race(l.release, sharers[1].cancel)
		sched.FireNext(due)
		r.settle()
		require(len(r.loans) == 0, "a batch that nobody waits for is not cancelled")
		r.finish()
	}, 1, 3},
	{"batch/reuse", func() {
		r, l := newBatchRig()
		for range 2 {
			s := r.newSharer()
			r.start(inTurn(s.call, s.call))
		}
		r.play(l.release)
	}, 1, 2},
	{"batch/close", func() {
		r, l := newBatchRig()
		r.queue(2)
		r.play(l.release, r.close)
	}, 1, 2},
}

type batchRig struct {
	*rig
	load pool.Load
}

// newBatchRig returns a pool whose one connection is lent.
func newBatchRig() (*batchRig, *loan) {
	r := &batchRig{rig: newPool(config{MaxConns: 1}, 1)}
	r.load.Members.Store(3)
	return r, r.hold(1)[0]
}

// A sharer is a caller whose work can be taken along.
type sharer struct {
	rig    *batchRig
	member *pool.Member
	ctx    context.Context
	cancel func()
	stuck  bool // its work ends only when the batch is cancelled

	calling bool
	runs    int
}

func (r *batchRig) newSharer() *sharer {
	s := &sharer{rig: r}
	s.member = pool.NewMember(s)
	s.ctx, s.cancel = sched.WithCancel(context.Background())
	return s
}

func (r *batchRig) queue(n int) (sharers []*sharer) {
	for range n {
		s := r.newSharer()
		sharers = append(sharers, s)
		r.start(s.call)
	}
	return sharers
}

func (s *sharer) call() {
	r, m := s.rig, s.member
	sched.Begin()
	s.calling, s.runs = true, 0
	defer func() { s.calling = false }()
	m.Reset(s.ctx, &r.load)
	r.waiting++
	lease, err := r.pool.Acquire(m)
	switch {
	case errors.Is(err, pool.ErrTaken):
	case err != nil:
		r.waiting--
		require(r.explains(s.ctx, err), "Acquire failed for no reason: %v", err)
		return
	case m.Batch() == nil:
		r.waiting--
		run(context.Background(), r.lent(lease), m)
	default:
		l, b := r.lent(lease), m.Batch()
		r.waiting -= len(b.Members)
		sched.Go(func() { run(b.Context(), l, b.Members...) })
	}
	if err := m.Await(); err != nil {
		require(sched.Closed(s.ctx.Done()), "a member left for no reason")
	} else {
		require(s.runs == 1, "a member's work ran %d times", s.runs)
	}
}

// run is a batch's runner.
func run(ctx context.Context, l *loan, members ...*pool.Member) {
	var sent []*sharer
	for _, m := range members {
		if s := m.Work.(*sharer); m.Hold() {
			sched.Step()
			require(s.calling, "a member's arguments were used after it left")
			s.runs++
			m.Unhold()
			sent = append(sent, s)
		}
	}
	for i, s := range sent {
		if s.stuck && len(members) > 1 {
			sched.Await(func() bool { return sched.Closed(ctx.Done()) })
		}
		for _, waiting := range sent[i:] {
			require(!sched.Closed(ctx.Done()) || !waiting.calling, "a batch was cancelled under a member that waits")
		}
		s.member.Finish()
	}
	l.release()
}
