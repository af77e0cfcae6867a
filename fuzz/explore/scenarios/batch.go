//go:build explore

package main

import (
	"context"
	"slices"
	"time"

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
	{"batch/send-back", func() {
		r, l := newBatchRig()
		sharers := r.queue(3)
		sharers[1].skipped, sharers[2].skipped = true, true
		r.race(l.release)
		r.settle()
		require(slices.Equal(r.ran, sharers), "members that were sent back lost their order")
		r.finish()
	}, 1, 2},
	{"batch/send-back-leave", func() {
		r, l := newBatchRig()
		sharers := r.queue(2)
		sharers[1].skipped = true
		r.play(l.release, sharers[1].cancel)
	}, 1, 3},
	{"batch/detained", func() {
		r, l := newBatchRig()
		sharers := r.queue(2)
		sharers[1].detained = true
		r.play(l.release, sharers[1].cancel)
	}, 1, 3},
	{"batch/close", func() {
		r, l := newBatchRig()
		r.queue(2)
		r.play(l.release, r.close)
	}, 1, 2},
}

type batchRig struct {
	*rig
	load pool.Load
	ran  []*sharer
}

// newBatchRig returns a pool whose one connection is lent.
func newBatchRig() (*batchRig, *loan) {
	r := &batchRig{rig: newPool(config{MaxConns: 1}, 1)}
	r.load.Members.Store(3)
	return r, r.hold(1)[0]
}

// A sharer is a caller whose work can be taken along.
type sharer struct {
	rig      *batchRig
	member   *pool.Member
	ctx      context.Context
	cancel   func()
	stuck    bool // its work ends only when the batch is cancelled
	skipped  bool // the first batch that has it sends it back
	detained bool // its work starts only some time after it was sent

	calling bool
	runs    int
}

func (r *batchRig) newSharer() *sharer {
	s := &sharer{rig: r}
	s.member = pool.NewMember(s, &r.load)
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
	sched.Begin()
	s.calling, s.runs = true, 0
	defer func() { s.calling = false }()
	for s.takeTurn() && s.member.Receipt().IsDue() {
	}
}

// takeTurn reports whether the member was finished or sent back.
func (s *sharer) takeTurn() bool {
	r, m := s.rig, s.member
	r.waiting++
	lease, joined, err := r.pool.Driver().AcquireOrJoin(s.ctx, m)
	if err != nil {
		r.waiting--
		require(r.explains(s.ctx, err), "Acquire failed for no reason: %v", err)
		return false
	}
	if !joined {
		b := r.pool.Driver().TakeAlong(s.ctx, lease, m, func(*pool.Member) bool { return true })
		l := r.lent(lease)
		if b == nil {
			r.waiting--
			s.skipped = false
			r.run(context.Background(), l, m)
		} else {
			r.waiting -= len(b.Members)
			sched.Go(func() { r.run(b.Context(), l, b.Members...) })
		}
	}
	if err := m.Await(); err != nil {
		require(sched.Closed(s.ctx.Done()), "a member left for no reason")
		return false
	}
	require(s.runs == 1 || s.runs == 0 && m.Receipt().IsDue(), "a member's work ran %d times", s.runs)
	return true
}

// run is a batch's runner.
func (r *batchRig) run(ctx context.Context, l *loan, members ...*pool.Member) {
	var sent, skipped []*sharer
	for _, m := range members {
		s := m.Work.(*sharer)
		if !m.Hold() {
			continue
		}
		sched.Step()
		require(s.calling, "a member's arguments were used after it left")
		if s.detained {
			m.Detain(sched.Now().Add(time.Hour))
		}
		if s.skipped {
			s.skipped, skipped = false, append(skipped, s)
		} else {
			s.runs++
			sent = append(sent, s)
		}
		m.Unhold()
	}
	for i, s := range sent {
		if s.stuck && len(members) > 1 {
			sched.Await(func() bool { return sched.Closed(ctx.Done()) })
		}
		for _, waiting := range sent[i:] {
			require(!sched.Closed(ctx.Done()) || !waiting.calling, "a batch was cancelled under a member that waits")
		}
		sched.Step()
		require(s.calling || !s.detained, "a member's work started after it left")
		r.ran = append(r.ran, s)
		s.member.Finish()
	}
	for _, s := range slices.Backward(skipped) {
		s.member.SendBack()
	}
	l.release()
}
