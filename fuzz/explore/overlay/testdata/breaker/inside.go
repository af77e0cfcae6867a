package breaker

// StartAt makes a new breaker look as if it had reached generation.
func (b *Breaker) StartAt(generation uint64) { b.phase.Store(&phase{generation: generation}) }
