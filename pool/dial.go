package pool

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/circuit"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/dialplan"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
	"github.com/tidemark-pool/tidemark/pool/internal/idle"
	"github.com/tidemark-pool/tidemark/pool/internal/quota"
	"github.com/tidemark-pool/tidemark/pool/internal/waitq"
	"github.com/tidemark-pool/tidemark/wm"
)

// This file starts dials and deals with their results. Package dialplan decides when.
// Every method but runDial needs p.mu.

// A dial gets this long by default, and no longer if no caller is waiting for it.
const defaultDialTimeout = time.Minute

// A dial is one attempt to open a connection.
type dial[T any] struct {
	*dialplan.Dial
	isRenewal bool
	replaces  *connInfo[T] // the connection to close once the dial has worked, if any
}

func (p *Pool[T]) dialSummary(now clock.Instant) dialplan.Summary {
	queue := p.queue.Progress()
	queue.Length, _ = p.loanCap.demand()
	return dialplan.Summary{
		Now: now, Open: p.slots.Open(), Room: p.room(), Queue: queue,
		Returning: int(p.returning.count.Load()) + max(0, p.checks.running-p.pinger.overdue.Len()),
		Arrivals:  p.queue.Totals().Arrivals,
	}
}

// dialForQueue carries out the plan for the callers who wait. Each dial gets the context
// values of one of the newest of them.
func (p *Pool[T]) dialForQueue(now clock.Instant) {
	breakerWaits, lookAgain := p.circuit.Recover(p.counters.refused.Load(), p.dials.Hanging(now), now)
	p.dialAlarm.Set(now, lookAgain)
	if p.queue.Len() == 0 && !breakerWaits {
		return
	}
	summary := p.dialSummary(now)
	summary.BreakerWaits = breakerWaits
	plan := p.dials.ForQueue(summary)
	room := summary.Room - plan.Start
	for w := range p.queue.All {
		if plan.Start == 0 {
			break
		}
		need := quota.Need{Dials: plan.Start, InFlight: p.dials.InFlight(), Grants: p.queue.Totals().Grants, LongestHold: p.queue.LongestHold()}
		if !p.share.Take(need) {
			p.dialAlarm.Set(now, plan.LookAgain)
			plan, room = p.dials.WithoutRoom(summary), 0
			break
		}
		p.startDial(w.Ctx, clock.Never, now)
		plan.Start--
	}
	if p.queue.Len() == 0 && plan.Start > 0 && p.share.TakeSpare() {
		p.startDial(p.cfg.Background, defaultDialTimeout, now)
	}
	// What Low callers leave to others is opened ahead, so it takes no other route's room and fails nobody.
	if p.room() > 0 && now >= p.dials.RefillAt() {
		for _, ready := p.loanCap.demand(); p.size() < ready && p.dialAhead(now) != nil; {
			room--
		}
	}
	p.pinger.overdue.MakeRoom(p.dials.Unprovided(summary.Queue.Length) - p.closing - room)
	if plan.Abandon != nil {
		p.dials.Abandon(plan.Abandon)
	}
	if plan.Hanging {
		p.dialLog.failed(errDialsHang, now, &p.events)
		p.reportFailedDial(plan.Abandon, errDialsHang)
	}
	p.dialAlarm.Set(now, plan.LookAgain)
}

// refill dials up to MinConns and MinIdle. It also arranges for the pool to be rebalanced
// by the loan that makes another refill due, or by any loan if the controller is asleep.
func (p *Pool[T]) refill(now clock.Instant) {
	alertAbove := func(inUse int) {
		if p.controller.asleep {
			inUse = 0
		}
		p.slots.AlertAbove(inUse)
	}
	tooFew := func() bool {
		open, hasRoom := p.slots.Open(), p.room() > 0
		if !hasRoom || p.cfg.MinIdle == 0 {
			alertAbove(idle.NoAlert)
			return hasRoom && p.dials.BelowMinConns(open)
		}
		// The alert is set before the count is read, or a loan between the two would go unnoticed.
		mostInUse := p.dials.MostInUse(open)
		alertAbove(mostInUse)
		return p.dials.BelowMinConns(open) || p.slots.Active() > mostInUse
	}

	if !p.dials.HasMinimum() {
		alertAbove(idle.NoAlert)
		return
	}
	retryAt := p.dials.RefillAt()
	for now >= retryAt {
		if !tooFew() {
			return
		}
		if p.dialAhead(now) == nil {
			retryAt = clock.After(now, p.cfg.SweepPeriod)
		}
	}
	alertAbove(idle.NoAlert)
	p.dialAlarm.Set(now, retryAt)
}

// dialAhead starts a dial that nobody waits for, or returns nil if the pool is in no state to.
func (p *Pool[T]) dialAhead(now clock.Instant) *dial[T] {
	isStopped := p.suspendedFor != nil || p.circuit.State() == wm.CircuitOpen
	if isStopped || !p.dials.MayDialAhead(p.room()) || !p.share.TakeSpare() {
		return nil
	}
	return p.startDial(p.cfg.Background, defaultDialTimeout, now)
}

// startDial opens a connection with the values of ctx, within longest and Config.DialTimeout.
// The caller has seen to the limits.
func (p *Pool[T]) startDial(ctx context.Context, longest time.Duration, now clock.Instant) *dial[T] {
	ctx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	d := &dial[T]{Dial: p.dials.Begin(p.sequence.next(), now, abandon)}
	go func() {
		defer abandon()
		ctx, cancel := context.WithTimeout(d.Protection.In(ctx), min(longest, cmp.Or(p.cfg.DialTimeout, defaultDialTimeout)))
		defer cancel()
		p.runDial(ctx, d)
	}()
	return d
}

// runDial is the body of a dial's goroutine.
func (p *Pool[T]) runDial(ctx context.Context, d *dial[T]) {
	var (
		value   T
		err     error
		conn    *connInfo[T]    // nil unless the dial worked
		failure = DialPermanent // if a hook panics
	)
	// The watch for a hang-up costs the hot path nothing, and is the only way to keep a
	// request from being the one that finds out. It may fire before conn has a slot.
	hungUp := func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if conn.hungUp = true; conn.slot != nil {
			conn.markForClose(closeBroken)
		}
	}
	p.events.guard("Dial", func() {
		if value, err = p.dial(ctx); err != nil {
			failure = p.cfg.Classify(err)
			return
		}
		conn = &connInfo[T]{stopWatch: func() {}}
		socket, _ := any(value).(net.Conn)
		if p.cfg.Socket != nil {
			socket = p.cfg.Socket(value)
		}
		conn.stopWatch = p.env.hangups.Watch(socket, hungUp)
		p.observers.dialed(p.clock.Now() - d.Started)
	}, func(panicked error) {
		p.mu.Lock()
		defer p.balanceAndUnlock()
		if d.isRenewal {
			p.renewals.DialEnded()
		}
		if conn != nil {
			p.dialSucceeded(d, value, conn)
		} else {
			p.dialFailed(d.Dial, cmp.Or(panicked, err), failure)
		}
	})
}

// dialSucceeded gives a new connection a slot, and then to whoever needs it.
func (p *Pool[T]) dialSucceeded(d *dial[T], value T, conn *connInfo[T]) {
	now := p.clock.Now()
	p.dials.Succeeded(d.Dial, now)
	p.share.Opened(now - d.Started)
	p.circuit.ReportDial()
	p.dialLog.recovered(now, &p.events)

	s := p.slots.Occupy(func(data *slotData[T]) { data.pool = p })
	s.Data.value, s.Data.conn, s.Data.lastAlive, s.Data.released = value, conn, now, now
	conn.slot, conn.opened, conn.usage = s, now, expiry.NewUsage(now, s.Load().Generation())
	conn.startLifetime(p.cfg, now, func() { p.stepLifetime(conn) })
	if conn.hungUp {
		conn.markForClose(closeBroken)
	}

	if d.replaces != nil && d.replaces.slot != nil {
		p.closeWhenFree(d.replaces, closeExpired)
	}
	if d.ResetAt != 0 {
		// The mark comes before the grant, or the waiter could pass the connection on to a
		// caller from after the Reset.
		conn.markForClose(closeReset)
		// A caller from before the Reset may still use it once, or resets that come faster than
		// dials would starve every caller. Its lease hides the mark, so that it passes validation.
		if next := p.loanCap.nextWaiter(s, now); next != nil && p.excess() <= 0 && !conn.hungUp {
			if w := p.queue.OldestOf(next.Priority); w.Sequence < d.ResetAt {
				p.grant(w, s, p.slots.Lend(s)&^idle.MustClose, now)
				return
			}
		}
	}
	p.place(s, now, false)
}

func (p *Pool[T]) dialFailed(d *dialplan.Dial, err error, failure DialFailure) {
	now := p.clock.Now()
	_, loans := p.slots.Census()
	p.dials.Failed(d, err, dialplan.Failure(failure), loans, now)
	p.share.DialFailed(d.Abandoned())
	if d.Abandoned() {
		return
	}
	p.events.emit(wm.Event{Kind: wm.EventDialFailed, Reason: "a dial failed", Err: err})
	p.dialLog.failed(err, now, &p.events)
	if failure != DialServerFull {
		p.reportFailedDial(d, err)
	}
	summary := p.dialSummary(now)
	summary.LongestHold = p.queue.LongestHold()
	verdict := p.dials.WhomToFail(d, summary)
	if verdict.AtMost == 0 || summary.Queue.Length == 0 {
		return
	}
	refusal := p.gauges.newError(errDialFailed, err)
	for range verdict.AtMost {
		w := p.queue.Oldest()
		if w == nil || !verdict.Covers(&w.Caller) {
			return
		}
		p.counters.unconnected++
		p.queue.Fail(w, refusal)
	}
}

// reportFailedDial tells the breaker of a failed dial, but only if it is part of an outage, and
// the breaker has not moved since the dial began.
func (p *Pool[T]) reportFailedDial(d *dialplan.Dial, cause error) {
	summary := p.dialSummary(p.clock.Now())
	summary.LongestHold = p.queue.LongestHold()
	if d.Sequence < p.circuitAt || !p.dials.IsOutage(summary) {
		return
	}
	p.circuit.ReportFailedDial(func(yield func(circuit.Pass) bool) {
		p.queue.All(func(w *waitq.Waiter[Lease[T]]) bool { return yield(w.Pass) })
	}, cause)
}
