package ring

// A backoff keeps the loser of a race away for a moment, so that the winner gets
// through several calls while the cache lines are its own. It waits for nobody.
// Its value is the length of the last pause, in processor cycles or so.
type backoff uint

// The length of a first pause. Each further loss doubles it, twice at most.
const (
	forThroughput backoff = 1 << 13 // a few microseconds, for the queues
	briefly       backoff = 1 << 8  // a cache miss or two, for a Deque, whose callers want an answer soon
)

func (b *backoff) pause(first backoff) {
	*b = min(max(*b*2, first), 4*first)
	spin(uint(*b))
}
