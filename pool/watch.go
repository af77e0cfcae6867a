package pool

import "net"

// watch has a new connection doomed when its peer hangs up. That costs the hot
// path nothing, and is the only way to keep a request from being the one that
// finds out. It runs Config.Socket, so p.mu is not held.
func (p *Pool[T]) watch(value T, t *tenant) {
	t.unwatch = func() {}
	socket, _ := any(value).(net.Conn)
	if p.cfg.Socket != nil {
		socket = p.cfg.Socket(value)
	}
	t.unwatch = p.env.hangups.Watch(socket, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		t.hungUp = true
		if int(t.housedIn) < len(p.slots) && p.slots[t.housedIn].tenant == t {
			p.doom(p.slots[t.housedIn], closeBroken)
		}
	})
}
