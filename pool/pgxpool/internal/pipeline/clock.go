package pipeline

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"
)

const (
	// A reading of the server's clock is used for this long, in which a clock that NTP
	// slews as fast as it can gains or loses maxDrift.
	readingLasts = 10 * time.Second
	maxDrift     = 5 * time.Millisecond
)

// A serverTime is a timestamptz, in microseconds. It is never compared with this machine's time.
type serverTime int64

func (t serverTime) add(d time.Duration) serverTime { return t + serverTime(d.Microseconds()) }
func (t serverTime) sub(u serverTime) time.Duration { return time.Duration(t-u) * time.Microsecond }
func (t serverTime) encode() []byte                 { return binary.BigEndian.AppendUint64(nil, uint64(t)) }

// A serverClock is the last time that a connection's server has reported. Its zero value is stale.
type serverClock struct {
	reading  serverTime
	received time.Time
	// roundTrip is the part of an exchange that the server does not spend on it.
	roundTrip time.Duration
}

// set takes the first and last readings of an exchange that has just ended.
func (c *serverClock) set(first, last serverTime, sent time.Time) {
	c.reading, c.received = last, time.Now()
	sample := max(c.received.Sub(sent)-last.sub(first), 1)
	// One slow reply must not stretch the next chain's bound by much. A bound that is too tight only has its chain refused.
	c.roundTrip = min(sample, 2*c.roundTrip+limit/2)
}

func (c *Conn) setClock(first, last serverTime, sent time.Time) {
	c.clock.set(first, last, sent)
	c.common.roundTrip.Store(int64(c.clock.roundTrip))
}

// networkTime is how much of a call that runs alone is not the server's: one round trip to prepare, and one to run.
// Until a chain has measured that, all of it may be. Otherwise text could look slow for good, and no chain would form.
func (c *Common) networkTime() time.Duration {
	return cmp.Or(2*time.Duration(c.roundTrip.Load()), math.MaxInt64)
}

func (c *serverClock) makeStale() { c.received = time.Time{} }

func (c *serverClock) isStale() bool { return time.Since(c.received) > readingLasts }

// boundAt returns the bound for a chain that is sent now, and a moment by which the server's clock has surely
// passed it. That clock is ahead of the reading by the time that the reading took to arrive, so the bound comes
// early rather than late. Two round trips make up for that, and for the chain's own way to the server.
func (c *serverClock) boundAt(now time.Time, startWithin time.Duration) (serverTime, time.Time) {
	allowed := now.Add(startWithin + 2*c.roundTrip)
	return c.reading.add(allowed.Sub(c.received)), allowed.Add(maxDrift)
}
