package pipeline

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A tracer is given the connection, and may use it to set a tenant. The traces of a batch all
// start before its first statement is sent, so every caller would get the last one's tenant.
// See TestPipelinedSharesNothingWithATracerThatRunsStatements.

// ErrUsedByTracer says that a tracer runs statements of its own.
var ErrUsedByTracer = errors.New("the tracer uses the connection, so each statement starts again on a connection of its own")

// UsedByTracer reports whether a tracer has run a statement on the connection, which then finds every call unfit.
func (c *Conn) UsedByTracer() bool { return c.usedByTracer }

// noteUse follows a call of a tracer. readsBefore is what the monitor had counted until then.
func (c *Conn) noteUse(readsBefore uint32) {
	c.usedByTracer = c.usedByTracer || c.monitor.Reads() != readsBefore
}

// withdraw hands a call back unsent. Its traces end here, while the tracer may still use the connection.
func (r *run) withdraw(call *Call) {
	call.endTraces(pgconn.CommandTag{}, ErrUsedByTracer)
	call.traced, call.OnRelease = false, nil
	r.finish(Alone, nil)
}
