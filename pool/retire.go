package pool

import (
	"cmp"
	"slices"
)

// A closeReason says why a connection left the pool.
type closeReason int

const (
	closeSurplus closeReason = iota + 1
	closeDiscarded
	closeBroken
	closeExpired
	closeUnused
	closeReset
	closeDetached
)

// A tenancy names one connection, where a slot alone might by now hold another.
type tenancy[T any] struct {
	slot   *slot[T]
	tenant *tenant
}

func (t tenancy[T]) current() bool { return t.slot != nil && t.slot.tenant == t.tenant }

// doom marks an open connection never to be lent again. Whoever owns it next
// retires it. p.mu is held, as for all in this file but Reset and closeValue.
func (p *Pool[T]) doom(s *slot[T], reason closeReason) {
	s.reason = cmp.Or(s.reason, reason)
	s.update(func(w word) word { return w | doomed })
}

// expel closes a connection now if it is idle, and otherwise when it comes
// back. It must doom first: a connection released after a failed seize would
// lie idle until someone came across it.
func (p *Pool[T]) expel(s *slot[T], reason closeReason) {
	p.doom(s, reason)
	if s.seizeIdle() {
		p.retire(s, reason)
	}
}

// retire closes a connection that the caller owns, in the background. It counts
// against the limit until it is closed. If it was doomed, that reason stands.
func (p *Pool[T]) retire(s *slot[T], reason closeReason) {
	t, value := s.tenant, s.value
	p.discount(s.update(func(w word) word { return w.ownedBy(vacant) &^ (counted | doomed | outdated) }))
	var zero T
	s.value, s.tenant = zero, nil
	p.vacancies = append(p.vacancies, s)
	p.open.Add(-1)
	p.share.retiring()
	t.ageing.clear()
	t.unwatch()

	if reason == closeDetached {
		p.vacated(t)
		return
	}
	switch cmp.Or(t.reason, reason) {
	case closeExpired:
		p.totals.ClosedExpired++
	case closeUnused:
		p.totals.ClosedUnused++
	case closeBroken:
		p.totals.ClosedBroken++
	default:
	}
	p.closing++
	spawn(func() { p.closeValue(t, value) })
}

func (p *Pool[T]) closeValue(t *tenant, value T) {
	// There is nothing to be done about an error: the connection is gone either way.
	p.guard("Close", func() { _ = p.cfg.Close(value) }, func(error) {
		p.mu.Lock()
		defer p.unlock()
		p.closing--
		p.vacated(t)
	})
}

// vacated follows when a connection no longer counts against any limit.
func (p *Pool[T]) vacated(t *tenant) {
	p.share.vacated()
	if t.stage == makingWay {
		p.renewal.underWay--
		p.replaceLate()
	}
}

// retireColdest closes up to n idle connections that match, starting with the
// one released longest ago, and returns how many it closed.
func (p *Pool[T]) retireColdest(n int, reason closeReason, match func(*slot[T]) bool) (retired int) {
	if n <= 0 || !p.anyIdle() {
		return 0
	}
	var candidates []*slot[T]
	for _, s := range p.slots {
		if s.load().owner() == idle && (match == nil || match(s)) {
			candidates = append(candidates, s)
		}
	}
	if len(candidates) > n {
		depths := p.stack.depths(len(p.slots))
		if hot := p.last.Load(); hot != nil {
			depths[hot.index] = 0
		}
		slices.SortFunc(candidates, func(a, b *slot[T]) int { return depths[b.index] - depths[a.index] })
	}
	for _, s := range candidates {
		if retired < n && s.seizeIdle() {
			p.retire(s, reason)
			retired++
		}
	}
	return retired
}

// Reset closes every connection but leaves the pool open: idle ones now, the
// others when they come back. It is for a change that concerns them all, such
// as a failover.
func (p *Pool[T]) Reset() {
	p.mu.Lock()
	defer p.unlock()
	p.expelAll()
}

func (p *Pool[T]) expelAll() {
	resetAt := p.next()
	for _, d := range p.dialer.inFlight {
		d.resetAt = cmp.Or(d.resetAt, resetAt)
	}
	for _, s := range p.slots {
		if s.tenant != nil {
			p.expel(s, closeReset)
		}
	}
}
