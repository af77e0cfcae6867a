package pool

// refill dials up to MinConns and MinIdle, and arranges to be called again when
// that may be needed.
func (p *Pool[T]) refill(now instant) {
	retryAt := p.dialer.refillAt
	for now >= retryAt {
		if !p.short() {
			return
		}
		if p.dialAhead(now) == nil {
			retryAt = after(now, p.cfg.SweepPeriod)
		}
	}
	p.alertAt(noAlert)
	if p.cfg.MinIdle > 0 || p.cfg.MinConns > 0 {
		p.dialer.pacer.set(now, retryAt)
	}
}

// short says whether the pool has room and is below a minimum. It sets the alert
// before it reads the count, or a loan in between would go unnoticed.
func (p *Pool[T]) short() bool {
	expected, room := int(p.open.Load())+len(p.dialer.inFlight), p.room() > 0
	if !room || p.cfg.MinIdle == 0 {
		p.alertAt(noAlert)
		return room && expected < p.cfg.MinConns
	}
	p.alertAt(int32(expected - p.cfg.MinIdle))
	return expected < p.cfg.MinConns || expected-p.active() < p.cfg.MinIdle
}

// alertAt has the pool rebalanced when more than n connections are in use, and
// at the next loan if the controller is asleep.
func (p *Pool[T]) alertAt(n int32) {
	if p.control.asleep {
		n = 0
	}
	if p.alertAbove.Load() != n {
		p.alertAbove.Store(n)
	}
}

func (p *Pool[T]) postponeRefill() {
	p.dialer.refillAt = after(p.clock.now(), p.cfg.SweepPeriod)
}
