package ring

// StartAt makes a new ring look as if pos items had passed through it.
func (r *Ring[T]) StartAt(pos uint64) {
	r.startAt(pos, func(last uint64) { r.cells[last&r.mask].Store(&box[T]{pos: last}) })
}

// StartAt makes a new ring look as if pos items had passed through it.
func (r *Indices) StartAt(pos uint64) {
	r.startAt(pos, func(last uint64) { r.cells[last&r.mask].Store((last>>r.shift + 1) << 32) })
}

func (c *cursors) startAt(pos uint64, fill func(last uint64)) {
	c.head.Store(pos)
	c.tail.Store(pos)
	for back := range c.mask + 1 {
		fill(pos - 1 - back)
	}
}
