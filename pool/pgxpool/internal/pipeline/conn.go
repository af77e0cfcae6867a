package pipeline

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// A Conn is what pipelining keeps for one connection. It belongs to the connection's
// holder, but for the first group of fields, which never change.
type Conn struct {
	conn    *pgx.Conn
	pg      *pgconn.PgConn
	tracer  pgx.QueryTracer
	mode    pgx.QueryExecMode
	timeout error
	monitor *monitor.Monitor
	privates

	typeSet *typeSet
	builder pgx.ExtendedQueryBuilder
	opener  opener
	run     run

	unanswered   atomic.Int32 // statements of this run that have been sent: see watch
	pipelineSafe bool         // see CheckPooler
	usedByTracer bool         // see noteUse
	broken       bool
}

// CheckMode says why statements cannot be pipelined in a query mode, if so.
func CheckMode(mode pgx.QueryExecMode) error {
	if mode == pgx.QueryExecModeDescribeExec || mode == pgx.QueryExecModeSimpleProtocol {
		return fmt.Errorf("the query mode is %q", mode)
	}
	return nil
}

// NewConn takes on an idle connection. Its error says why that cannot be pipelined. If
// the query mode is the reason, it returns a Conn too, which finds every call unfit.
func NewConn(conn *pgx.Conn, m *monitor.Monitor) (*Conn, error) {
	config := conn.Config() // BeforeConnect may have changed the pool's
	c := &Conn{conn: conn, pg: conn.PgConn(), tracer: config.Tracer, mode: config.DefaultQueryExecMode, monitor: m}
	var ok bool
	tx, _ := c.UnsentTx(pgx.TxOptions{})
	if c.privates, ok = findPrivates(conn); !ok || !EndTx(tx) {
		return nil, errors.New("this version of pgx is not supported")
	}
	c.timeout, c.run.Conn = timeoutError(c.pg), c
	return c, CheckMode(c.mode)
}

// cache returns the cache of the connection's query mode, or nil.
func (c *Conn) cache() statementCache {
	switch c.mode {
	case pgx.QueryExecModeCacheStatement:
		return cacheIn(c.statements)
	case pgx.QueryExecModeCacheDescribe:
		return cacheIn(c.descriptions)
	default:
		return nil
	}
}

// lookUp sets the description with which pgx would run the call, if it is at hand. ready
// is false if the statement has yet to be prepared, and ok if pgx must run it itself.
func (c *Conn) lookUp(call *Call) (ready, ok bool) {
	if CheckMode(c.mode) != nil {
		return false, false
	}
	if call.description = (*c.prepared)[call.text]; call.description != nil {
		return true, shareable(call.description.SQL) // the text was the name of a statement
	}
	if c.mode == pgx.QueryExecModeExec || call.kind == Exec && len(call.vals) == 0 {
		return true, true
	}
	cache := c.cache()
	if cache == nil {
		return false, false
	}
	call.description = cache.Get(call.text)
	return call.description != nil, true
}

// prepare describes a statement that lookUp did not find, and caches it as pgx would.
func (c *Conn) prepare(ctx context.Context, text string) (*pgconn.StatementDescription, error) {
	cache, name := c.cache(), ""
	// A statement that this batch pushed out of a small cache is still on the server.
	for _, evicted := range cache.GetInvalidated() {
		if evicted.SQL == text {
			return evicted, nil
		}
	}
	if c.mode == pgx.QueryExecModeCacheStatement {
		digest := sha256.Sum256([]byte(text))
		name = fmt.Sprintf("stmtcache_%x", digest[:24])
	}
	description, err := c.conn.Prepare(ctx, name, text)
	if err == nil {
		cache.Put(description)
	}
	return description, err
}

// forgetIfStale drops a statement from the cache if the schema may have changed under it.
// As in pgx, any error counts: even a broken constraint can come of a parameter's old type.
// See TestPipelinedStatementIsPreparedAnewAfterAnyError.
func (c *Conn) forgetIfStale(call *Call, fields []pgconn.FieldDescription, err error) {
	if call.description == nil {
		return
	}
	sameType := func(a, b pgconn.FieldDescription) bool { return a.DataTypeOID == b.DataTypeOID }
	if err == nil && (fields == nil || slices.EqualFunc(fields, call.description.Fields, sameType)) {
		return
	}
	if cache := c.cache(); cache != nil {
		cache.Invalidate(call.text)
	}
}

// closeForgotten closes the statements that have left the cache, as pgx does before each query.
func (c *Conn) closeForgotten(ctx context.Context) error {
	if cache := cacheIn(c.descriptions); cache != nil && len(cache.GetInvalidated()) > 0 {
		cache.RemoveInvalidated()
	}
	cache := cacheIn(c.statements)
	if cache == nil || len(cache.GetInvalidated()) == 0 {
		return nil
	}
	p := c.pg.StartPipeline(ctx)
	for _, forgotten := range cache.GetInvalidated() {
		p.SendDeallocate(forgotten.Name)
	}
	if err := errors.Join(p.Sync(), p.Close()); err != nil {
		return err
	}
	for _, forgotten := range cache.GetInvalidated() {
		delete(*c.prepared, forgotten.Name)
	}
	cache.RemoveInvalidated()
	return nil
}

// encode leaves the call's arguments in c.builder. It runs the caller's encoders.
func (c *Conn) encode(call *Call) error {
	if d := call.description; d != nil && call.kind != Exec && len(d.ParamOIDs) != len(call.vals) {
		return fmt.Errorf("expected %d arguments, got %d", len(d.ParamOIDs), len(call.vals))
	}
	return c.builder.Build(c.conn.TypeMap(), call.description, call.vals)
}

// encodedSize returns about how many bytes send will write.
func (c *Conn) encodedSize(call *Call) int {
	size := 100 + 2*len(c.builder.ResultFormats)
	if call.description == nil || call.description.Name == "" {
		size += len(call.text)
	}
	for _, value := range c.builder.ParamValues {
		size += 10 + len(value)
	}
	return size
}

// send buffers the call that was encoded last, and a Sync of its own.
func (c *Conn) send(p *pgconn.Pipeline, call *Call) {
	b, d := &c.builder, call.description
	switch {
	case d == nil:
		p.SendQueryParams(call.text, b.ParamValues, nil, b.ParamFormats, nil)
	case d.Name == "":
		p.SendQueryParams(d.SQL, b.ParamValues, d.ParamOIDs, b.ParamFormats, b.ResultFormats)
	default:
		// The pipeline reads the formats again with the reply, by when the builder has moved on.
		call.result.formats = append(call.result.formats[:0], b.ResultFormats...)
		p.SendQueryStatement(d, b.ParamValues, b.ParamFormats, call.result.formats)
	}
	p.SendPipelineSync()
	call.written = true
	_ = b.Build(nil, nil, nil) // It lets go of large arguments, and cannot fail without any.
}
