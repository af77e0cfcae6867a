package ring

// A backoff keeps the loser of a race away for a moment, so that the winner gets
// through several calls while the cache lines are its own. It waits for nobody.
type backoff uint

// A few microseconds, up to about ten. A pause of a few cache misses' length gains nothing.
const minSpins, maxSpins = 1 << 13, 1 << 15

func (b *backoff) pause() {
	*b = min(max(*b*2, minSpins), maxSpins)
	spin(uint(*b))
}
