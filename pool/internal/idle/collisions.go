package idle

import (
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// The hint is sharded after this many collisions within this time, which is 400,000
// a second. Callers that do any I/O between Acquire and Release stay far below that.
// See TestOnlyRapidCollisionsShardTheHint.
const (
	collisionsToShard = 16
	collisionWindow   = 40 * time.Microsecond
)

// collisions detects contention for the shared hint. A collision is a write by
// another processor than the one that wrote it last. Racing updates may lose a
// collision, which only delays the sharding.
type collisions struct {
	lastWriter  atomic.Uint32
	count       atomic.Uint32
	windowStart atomic.Int64
	clock       clock.Clock
}

func (c *collisions) init() { c.clock = clock.New() }

// note records a write by the given processor, and reports whether it is time to shard.
func (c *collisions) note(processor int) bool {
	return c.lastWriter.Load() != uint32(processor) && c.collide(processor)
}

func (c *collisions) collide(processor int) bool {
	c.lastWriter.Store(uint32(processor))
	if c.count.Add(1)%collisionsToShard != 0 {
		return false
	}
	now := c.clock.Now()
	return now-clock.Instant(c.windowStart.Swap(int64(now))) < collisionWindow
}
