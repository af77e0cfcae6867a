package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A pooler may take its server for free once a pipeline's first statement is answered. PgBouncer
// before 1.21 does, if the rest arrives in a later packet or the client is lost. It then gives the
// remaining results to another client. Nothing that a client sends can rule that out, so
// statements share a connection only where it is known to be safe.
// See TestPipelinedBehindPgBouncerALostClientLeavesNoResultBehind.

// ErrUnsafePooler says that a connection goes through a pooler which may mishandle pipelines.
var ErrUnsafePooler = errors.New("the connection goes through a pooler other than PgBouncer 1.21 or later with max_prepared_statements")

// A pooler gives its client a process ID of its own making. A PgBouncer that renames
// prepared statements also keeps count of every request that is outstanding.
const (
	probeName = "tidemark_probe"
	probeSQL  = `select pg_catalog.pg_backend_pid(), exists (select from pg_catalog.pg_prepared_statements where name like 'PGBOUNCER\_%')`
)

// CheckPooler asks the server, once for each connection, whether it is safe to pipeline. An
// error other than ErrUnsafePooler means that there was no answer.
func (c *Conn) CheckPooler(ctx context.Context) error {
	if c.pipelineSafe {
		return nil
	}
	// With a single Sync any pooler keeps these on one server. A probe that is cancelled as it
	// runs leaves its statement there, so each begins by closing that.
	p := c.pg.StartPipeline(ctx)
	p.SendDeallocate(probeName)
	p.SendPrepare(probeName, probeSQL, nil)
	p.SendQueryPrepared(probeName, nil, nil, nil)
	p.SendDeallocate(probeName)
	err := p.Sync()
	var rows [][][]byte
	for err == nil {
		var reply any
		if reply, err = p.GetResults(); reply == nil {
			break
		}
		if reader, ok := reply.(*pgconn.ResultReader); ok {
			result := reader.Read()
			rows, err = result.Rows, result.Err
		}
	}
	err = cmp.Or(err, p.Close())

	if pgErr := (*pgconn.PgError)(nil); errors.As(err, &pgErr) && (strings.HasPrefix(pgErr.Code, "42") || strings.HasPrefix(pgErr.Code, "0A")) {
		return ErrUnsafePooler // PostgreSQL itself would have understood the question.
	}
	for _, row := range rows {
		if err == nil && !safeToPipeline(c.pg.PID(), row) {
			return ErrUnsafePooler
		}
	}
	c.pipelineSafe = err == nil
	return err
}

// safeToPipeline judges the answer to probeSQL.
func safeToPipeline(pid uint32, row [][]byte) bool {
	return len(row) == 2 && (string(row[0]) == strconv.FormatUint(uint64(pid), 10) || string(row[1]) == "t")
}
