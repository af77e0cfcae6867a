package pipeline

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/batch"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
)

// maxWrite bounds what a chain sends of its callers' statements. A server that has replies to send
// stops reading, and pgconn then buffers those replies without limit to get its write out. So a
// chain must fit in the sockets' buffers. See TestPipelinedLargeArgumentsRunAlone.
const maxWrite = 32 << 10

// A Conn is what pipelining keeps for one connection. It belongs to the connection's holder.
type Conn struct {
	// Fits reports whether a waiting member can be a link of a chain on this connection.
	Fits func(*batch.Member) bool

	// These never change, so a caller may read them after the connection has moved on.
	common  *Common
	conn    *pgx.Conn
	pg      *pgconn.PgConn
	tracer  pgx.QueryTracer
	mode    pgx.QueryExecMode // the default one
	timeout error
	monitor *monitor.Monitor
	release func(sound bool)

	cannotShare error // says why statements cannot be pipelined in that mode, if so

	// users counts the runner, and the calls whose rows need the connection. Those take
	// turns with its type map under scanning.
	users    atomic.Int32
	scanning sync.Mutex

	cache         cache
	deallocations int // what the monitor had counted when the cache was last used
	linksPrepared bool
	framePrepared bool // it is whenever the cache has a named statement that was prepared under settings
	clock         serverClock
	buffer        writeBuffer
	opener        opener
	run           run
	usedByTracer  bool // see noteUse
	unsound       bool // it must be closed, although pgconn may not know
}

// NewConn takes on an idle connection. release ends a loan of it, once Lead, RunBatch
// and the rows that they return are done with it.
func (c *Common) NewConn(conn *pgx.Conn, m *monitor.Monitor, release func(sound bool)) *Conn {
	config := conn.Config() // BeforeConnect may have changed the pool's
	own := &Conn{
		common: c, conn: conn, pg: conn.PgConn(), monitor: m, release: release,
		tracer: config.Tracer, mode: config.DefaultQueryExecMode, timeout: timeoutError(conn.PgConn()),
	}
	own.Fits, own.cannotShare = own.fits, CheckConfig(config)
	own.clock.roundTrip = time.Duration(c.roundTrip.Load())
	own.cache.capacity = cacheCapacity(config)
	return own
}

// CheckConfig says why statements cannot be pipelined under a configuration, if so.
func CheckConfig(config *pgx.ConnConfig) error {
	switch mode := config.DefaultQueryExecMode; {
	case mode == pgx.QueryExecModeExec, cacheCapacity(config) > 0:
		return nil
	case mode == pgx.QueryExecModeCacheStatement, mode == pgx.QueryExecModeCacheDescribe:
		return fmt.Errorf("the query mode is %q, and its cache is off", mode)
	default:
		return fmt.Errorf("the query mode is %q", mode)
	}
}

func cacheCapacity(config *pgx.ConnConfig) int {
	switch config.DefaultQueryExecMode {
	case pgx.QueryExecModeCacheStatement:
		return config.StatementCacheCapacity
	case pgx.QueryExecModeCacheDescribe:
		return config.DescriptionCacheCapacity
	default:
		return 0
	}
}

// done ends one user's need of the connection.
func (c *Conn) done() {
	if c.users.Add(-1) == 0 {
		c.release(!c.unsound)
	}
}

// canRun reports whether the call means here what it would to pgx.
func (c *Conn) canRun(call *Call) bool {
	if c.cannotShare != nil {
		c.common.Stop(c.cannotShare)
		return false
	}
	if call.forPgx {
		return false
	}
	if c.mode != pgx.QueryExecModeExec && len(call.statements) > c.cache.capacity {
		return false // Its statements would push each other out of the cache.
	}
	for i := range call.statements {
		if _, isName := c.monitor.StatementNamed(call.statements[i].text); isName {
			return false
		}
	}
	return true
}

// fits runs under the pool's lock. A call whose statements are not prepared here does not fit,
// since preparing can wait for a lock. It prepares them when it gets a connection of its own.
func (c *Conn) fits(m *batch.Member) bool {
	call := m.Work.(*Call)
	if call.alone || c.common.Stopped() || c.common.full() {
		return false
	}
	return c.canRun(call) && !c.common.outliers.runsAlone(call) && c.lookUp(call)
}

// encode runs the caller's encoders, and returns about how many bytes the call's statements will take.
func (c *Conn) encode(call *Call) (size int, err error) {
	size = c.settingsSize(call.settings)
	for i := range call.statements {
		s := &call.statements[i]
		if err := c.encodeStatement(call, s); err != nil {
			c.forgetIfStale(call, true)
			return 0, err
		}
		if s.description == nil || s.description.Name == "" {
			size += len(s.text)
		}
		size += 2 * len(s.encoded.ResultFormats)
		for _, value := range s.encoded.ParamValues {
			size += 10 + len(value)
		}
	}
	return size, nil
}

// encodeStatement words its errors as pgx does for each kind of call.
func (c *Conn) encodeStatement(call *Call, s *statement) error {
	d, isQuery := s.description, call.kind == Query || call.kind == QueryRow
	if isQuery && d != nil && len(d.ParamOIDs) != len(s.vals) {
		return fmt.Errorf("expected %d arguments, got %d", len(d.ParamOIDs), len(s.vals))
	}
	err := s.encoded.Build(c.conn.TypeMap(), d, s.vals)
	switch {
	case d == nil:
	case err == nil:
		call.options.setResultFormats(s)
	case call.kind == sendBatch:
		return fmt.Errorf("error preprocessing batch (build): %w", err)
	}
	return err
}

// send buffers a statement that has been encoded.
func (s *statement) send(p *pgconn.Pipeline) {
	e, d := &s.encoded, s.description
	switch {
	case d == nil:
		p.SendQueryParams(s.text, e.ParamValues, nil, e.ParamFormats, nil)
	case d.Name == "":
		p.SendQueryParams(d.SQL, e.ParamValues, d.ParamOIDs, e.ParamFormats, e.ResultFormats)
	default:
		p.SendQueryStatement(d, e.ParamValues, e.ParamFormats, e.ResultFormats)
	}
}
