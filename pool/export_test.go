package pool

// Spread does what contention does only by chance: it gives each processor its own hints for a moment.
func (p *Pool[T]) Spread() {
	if p.gate.move(spread|hasSpread, spread|hasSpread) {
		p.spreader.fade.Reset(spreadFor)
	}
}
