package pool

import "sync/atomic"

// A gate is the set of conditions that turn Acquire or Release off the hot
// path. They share one word that is seldom written, so that together they
// cost one load from the core's own cache.
type gate uint32

const (
	closed   gate = 1 << iota
	tripped       // the breaker is open or half-open
	ailing        // the breaker has counted a failure, and must hear of the next success
	queued        // callers wait, and every release must serve them
	scouted       // callers wait, but one is awake and will look for itself
	surplus       // the pool has more connections than it may keep
	watched       // an observer or leak detection sees every loan
	sampling      // the next acquire is to be timed

	prepares // Prepare or ShouldPing is set
	restores // AfterRelease or ShouldPing is set

	spread    // each processor has hints of its own
	fading    // the next release ends spread
	hasSpread // the processors' hints may be in use

	acquireDetour = closed | tripped | watched | sampling | prepares
	releaseLocks  = closed | tripped | ailing | queued | surplus
	releaseDetour = releaseLocks | watched | restores | fading
)

// While a scout is out, releases look at the queue once in this many uses of a
// connection, in case the scout is not getting a processor.
const scoutCheckEvery = 64

// diverts says whether releasing the loan w must stop for any of the conditions in on.
func (g gate) diverts(w word, on gate) bool {
	return g&(on|scouted) != 0 && (g&on != 0 || w.generation()%scoutCheckEvery == 0)
}

type gateWord struct{ bits atomic.Uint32 }

func (g *gateWord) load() gate { return gate(g.bits.Load()) }

func (g *gateWord) has(flags gate) bool { return g.load()&flags != 0 }

// move changes the flags in mask to those in to, and says whether that changed anything.
func (g *gateWord) move(mask, to gate) bool {
	for {
		from := g.load()
		if from&mask == to {
			return false
		}
		if g.bits.CompareAndSwap(uint32(from), uint32(from&^mask|to)) {
			return true
		}
	}
}

func (g *gateWord) set(flag gate, on bool) bool {
	if on {
		return g.move(flag, flag)
	}
	return g.move(flag, 0)
}
