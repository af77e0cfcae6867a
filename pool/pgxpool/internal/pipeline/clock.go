package pipeline

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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
	wasStale := c.isStale()
	c.reading, c.received = last, time.Now()
	sample := max(c.received.Sub(sent)-last.sub(first), time.Microsecond)
	if !wasStale {
		// One slow reply must not stretch the next chain's bound. One that is too tight only has the chain refused.
		sample = min(sample, 2*c.roundTrip)
	}
	c.roundTrip = sample
}

func (c *serverClock) isStale() bool { return time.Since(c.received) > readingLasts }

// boundAt returns the bound for a chain that is sent at the given moment, and a moment by which the
// server's clock has surely passed it. The reading was made before it was received, so the server's
// clock is ahead of what it suggests. That lag and the way there each take less than a round trip.
func (c *serverClock) boundAt(now time.Time, startWithin time.Duration) (serverTime, time.Time) {
	allowed := now.Add(startWithin + 2*c.roundTrip)
	return c.reading.add(allowed.Sub(c.received)), allowed.Add(maxDrift)
}

// getReady prepares a connection for a chain. If its server refuses a link, all sharing ends.
func (c *Conn) getReady(ctx context.Context) (err error) {
	wasPrepared := c.linksPrepared
	if !wasPrepared {
		err = c.prepareLinks(ctx)
		c.linksPrepared = err == nil
	}
	if err == nil && c.clock.isStale() {
		err = c.tryLink(ctx)
	}
	wasDiscarded := wasPrepared && sqlState(err) == unknownStatement // as by DISCARD ALL
	if isRefusal(err) && !wasDiscarded {
		c.common.Stop(fmt.Errorf("the server refuses a chain of transactions: %w", err))
	}
	return err
}

// isRefusal leaves out errors of the connection, conflicts, a lack of resources and an operator's moves.
func isRefusal(err error) bool {
	code := sqlState(err)
	return len(code) >= 2 && !slices.Contains([]string{"08", "40", "53", "57", "58"}, code[:2])
}

func (c *Conn) prepareLinks(ctx context.Context) error {
	if c.mode != pgx.QueryExecModeCacheStatement {
		return nil
	}
	var descriptions []*pgconn.StatementDescription
	for _, s := range []*ownStatement{begin, c.common.opening, setConstraints, commit, readClock} {
		c.cache.discard(s.Name) // The session may have lost only some of them.
		descriptions = append(descriptions, &pgconn.StatementDescription{Name: s.Name, SQL: s.SQL, ParamOIDs: s.ParamOIDs})
	}
	_, err := c.describe(ctx, descriptions)
	return err
}

// tryLink sends a link with no statement and no bound, which also reads the server's clock.
func (c *Conn) tryLink(ctx context.Context) error {
	p, sent := c.pg.StartPipeline(ctx), time.Now()
	c.sendLink(p, nil, bound{first: [][]byte{serverTime(math.MaxInt64).encode()}})
	var opened reading
	err := p.Sync()
	if err == nil {
		opened, err = receiveOpening(p)
	}
	err = cmp.Or(err, p.Close())
	if err == nil {
		c.clock.set(opened.at, opened.at, sent)
	} else if sqlState(err) == unknownStatement {
		c.forgetStatements()
	}
	return err
}
