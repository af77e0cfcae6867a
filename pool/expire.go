package pool

import "time"

// ExpireOlderThan applies a lifetime once, for a caller whose lifetime is not
// known in advance. It closes the connections that were opened at least age ago:
// idle ones now, the others when they come back.
func (p *Pool[T]) ExpireOlderThan(age time.Duration) {
	p.mu.Lock()
	defer p.unlock()
	now := p.clock.now()
	for _, s := range p.slots {
		if s.tenant != nil && now-s.opened >= age {
			p.expel(s, closeExpired)
		}
	}
}

// ExpireUnused applies an idle time once. It closes the connections that have
// been unused for at least d, coldest first, but leaves keep idle ones and the
// minimums. The pool may notice a release up to a second late.
func (p *Pool[T]) ExpireUnused(d time.Duration, keep int) {
	p.mu.Lock()
	defer p.unlock()
	p.retireUnused(p.watermark().IdleConnections-keep, d, p.clock.now())
}
