package pool

// Shard does what contention does only by chance: it gives each processor its own hints for a moment.
func (p *Pool[T]) Shard() { p.slots.Shard() }
