package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

// getReady prepares a connection for a chain. If its server refuses a link, all sharing ends.
func (c *Conn) getReady(ctx context.Context) error {
	wasPrepared := c.linksPrepared
	if wasPrepared && !c.clock.isStale() {
		return nil
	}
	err := c.tryLink(ctx)
	switch {
	case err == nil:
		c.linksPrepared = true
	case wasPrepared && sqlState(err) == unknownStatement: // as after DISCARD ALL
		c.forgetStatements()
	case isRefusal(err):
		c.common.Stop(fmt.Errorf("the server refuses a chain of transactions: %w", err))
	}
	return err
}

// isRefusal leaves out errors of the connection, conflicts, a lack of resources, an operator's
// moves, and a session that a failover has left on a standby.
func isRefusal(err error) bool {
	code := sqlState(err)
	if len(code) < 2 {
		// A proxy that answers out of order would cost a connection at each try. pgconn's error for that has no type.
		return errors.Is(err, errOutOfStep) || strings.Contains(err.Error(), "unexpected message type")
	}
	return !pgfault.RefusedWrite(err) && !slices.Contains([]string{"08", "40", "53", "57", "58"}, code[:2])
}

// tryLink sends a link with no statement and no bound, which also reads the server's clock. It
// prepares the chain's own statements in the same round trip, if they need that.
func (c *Conn) tryLink(ctx context.Context) error {
	var unprepared []*ownStatement
	if !c.linksPrepared && c.mode == pgx.QueryExecModeCacheStatement {
		unprepared = append(c.common.frameStatements(), c.common.opening, setConstraints, readClock)
	}
	p, sent := c.pg.StartPipeline(ctx), time.Now()
	sendPrepares(p, unprepared)
	c.sendLink(p, nil, nil, bound{first: [][]byte{serverTime(math.MaxInt64).encode()}})
	err := p.Sync()
	if err == nil {
		err = skipResults(p, 2*len(unprepared))
	}
	var opened reading
	if err == nil {
		opened, err = receiveOpening(p, nil)
	}
	err = cmp.Or(err, p.Close())
	if err == nil {
		c.setClock(opened.at, opened.at, sent)
	}
	return err
}
