package pool

// Shard does what contention does only by chance: it gives each processor its own hints for a moment.
func (p *Pool[T]) Shard() { p.slots.Shard() }

// CapLoans moves the limit as the controller does.
func (p *Pool[T]) CapLoans(limit int) error {
	p.mu.Lock()
	defer p.balanceAndUnlock()
	return p.resize(limit, true)
}
