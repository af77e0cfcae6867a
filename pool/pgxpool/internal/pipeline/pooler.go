package pipeline

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A pooler may take its server for free once a pipeline's first statement is answered. PgBouncer
// 1.18 does, if the rest arrives in a later packet or the client is lost. It then gives the
// remaining results to another client. Nothing that a client sends can rule that out, so
// statements share only a connection that ends at a backend of its own.
// See TestPipelinedBehindPgBouncerALostClientLeavesNoResultBehind.

// ErrUnsafePooler says that a connection goes through a pooler which may mishandle pipelines.
var ErrUnsafePooler = errors.New("the connection goes through a pooler, which may give one client's results to another")

// CheckPooler asks the server, once for each connection, whether it is safe to pipeline: a pooler
// gives its client a process ID of its own making. An error other than ErrUnsafePooler means
// that there was no answer.
func (c *Conn) CheckPooler(ctx context.Context) error {
	if c.pipelineSafe {
		return nil
	}
	// Every pooler handles a simple query, and it leaves nothing behind on the server.
	results, err := c.pg.Exec(ctx, "select pg_catalog.pg_backend_pid()").ReadAll()
	// PostgreSQL itself would have understood the question.
	var pgErr *pgconn.PgError
	notUnderstood := errors.As(err, &pgErr) && (strings.HasPrefix(pgErr.Code, "42") || strings.HasPrefix(pgErr.Code, "0A"))
	if notUnderstood || err == nil && soleValue(results) != strconv.FormatUint(uint64(c.pg.PID()), 10) {
		return ErrUnsafePooler
	}
	c.pipelineSafe = err == nil
	return err
}

func soleValue(results []*pgconn.Result) string {
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return ""
	}
	return string(results[0].Rows[0][0])
}
