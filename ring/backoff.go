package ring

// A backoff keeps the loser of a race away for a moment, so that the winner gets
// through several calls while the cache lines are its own. It waits for nobody.
type backoff uint

const minSpins, maxSpins = 1 << 10, 1 << 13

func (b *backoff) pause() {
	*b = min(max(*b*2, minSpins), maxSpins)
	spin(uint(*b))
}
