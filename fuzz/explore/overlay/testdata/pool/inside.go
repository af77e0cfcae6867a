package pool

// Spread gives each processor its own hints, as a run of collisions would. If
// fade is set, the next release gathers them again.
func (p *Pool[T]) Spread(fade bool) {
	p.gate.set(spread|hasSpread, true)
	p.gate.set(fading, fade)
}
