package pipeline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file settles a chain that an error has stopped.

// skipRest reads up to the chain's end after err. It reports whether the server has got there,
// and so has skipped all that followed. If not, the current call fails with err and the others are in doubt.
func (c *chain) skipRest(call *Call, err error) bool {
	isFatal := c.pg.IsClosed()
	if c.pipeline.Close() == nil && !c.pg.IsClosed() && sqlState(err) != "" {
		c.inDoubt = nil
		return true
	}
	c.inDoubt, c.unsound = err, true
	call.err = err
	if !isFatal {
		call.err = lost(err) // It may be the error of one of the chain's own statements.
	}
	if call.kind != sendBatch {
		call.statements[0].tag = pgconn.CommandTag{}
	}
	c.finish(c.current, Sent)
	return false
}

// notStarted settles a chain that failed between two links, most often because it was past its bound.
func (c *chain) notStarted(call *Call, err error, end serverTime) {
	c.finishPrevious(end)
	if !c.skipRest(call, err) {
		return
	}
	c.clock.makeStale() // It may have jumped.
	if sqlState(err) == unknownStatement {
		c.forgetStatements()
	}
	// The first call runs alone, so that the queue moves even if every chain is late. One whose
	// setting may have been refused does too, and gets its error there.
	call.alone = c.current == c.links[0] || call.settings != nil && !isLate(err)
	c.sendBack(0)
	c.rollBack(context.Background())
}

// isLate reports whether err is that of an opening past its bound.
func isLate(err error) bool { return strings.Contains(err.Error(), tooLate) }

// failed settles a chain that failed within a link. A call that is to run again
// alone is left unfinished, for the run's end to send back.
func (c *chain) failed(call *Call, f failure) {
	sinceSent := time.Since(c.sent)
	if !c.skipRest(call, f.err) {
		return
	}
	// If the transaction is over, the error came from its commit, and is the caller's whatever it is.
	isOpen := c.pg.TxStatus() == failedTransaction
	isOwnTimeout := c.last.setTimeout && c.isTimeout(f, sinceSent)
	overstayed := isOpen && (isOwnTimeout || f.isOverrun)
	runsAgain := overstayed || isOpen && f.mayBeHastyCheck()

	culprits := call.statements
	if f.at != nil {
		culprits = []statement{{text: f.at.text}}
	}
	// This comes first, or the calls that are sent back could share with the same text again.
	if runsAgain || gaveUpWaiting(f.err) {
		c.common.outliers.bar(culprits...)
	}
	if f.at == nil && sqlState(f.err) == unknownStatement {
		c.forgetStatements()
	}
	c.sendBack(c.current + 1)

	if !runsAgain {
		c.finish(c.current, Sent)
		c.rollBack(context.Background())
		return
	}
	call.alone, call.undone = true, true
	c.rollBackForRerun()
	if overstayed {
		c.common.Overstayed.Add(int64(len(call.statements)))
		c.common.logOverstay(culprits[0].text)
	}
}

// isTimeout tells a statement's timeout from an operator's cancel, which has the same code.
//
// The text settles it if it is that of a timeout. But it may be in another language, and the server words a
// timeout as a user's request if it fires between two messages, as it does on a server that is short of
// processor time. So the time counts too: an operator's cancel comes before the limit, or the timeout would have.
func (c *chain) isTimeout(f failure, sinceSent time.Duration) bool {
	var got *pgconn.PgError
	// Another routine would be passing on the error of a function, or of a foreign server.
	if !errors.As(f.err, &got) || got.Code != queryCanceled || got.Routine != "ProcessInterrupts" {
		return false
	}
	// This is never less than the time for which the statement ran, since it includes the network's.
	atMost := sinceSent - f.since.sub(c.first.at)
	switch got.Message {
	case "canceling statement due to statement timeout":
		return true
	case "canceling statement due to user request":
		return atMost-c.clock.roundTrip >= c.common.limit
	}
	return atMost >= c.common.limit
}

// mayBeHastyCheck reports whether the error came from a statement inside a deferred trigger. SET CONSTRAINTS has each
// such statement checked at once, where a commit lets the trigger finish first. So the call may succeed alone.
func (f failure) mayBeHastyCheck() bool {
	var got *pgconn.PgError
	return f.inChecks && errors.As(f.err, &got) && strings.Contains(got.Where, "\n")
}
