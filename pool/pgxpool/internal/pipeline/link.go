package pipeline

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
)

// Each call is one link of a chain, and the whole chain has one Sync:
//
//	BEGIN
//	  the opening          fails past the chain's bound, and sets a short statement_timeout
//	  the call's settings, if it has any
//	  the call's statement, or each of its batch with another opening between them
//	  SET CONSTRAINTS      brings deferred checks, which can wait for a lock, under that timeout
//	COMMIT
//
// After an error the server skips all that is left. A pooler sees one ordinary request, and nothing
// stays set on the session. These shorter ways are wrong:
//
//   - A function's EXCEPTION WHEN OTHERS swallows a lock_timeout, and returns a wrong result.
//   - COMMIT AND CHAIN passes one caller's read-only mode on to the next.
//   - SET LOCAL would lift a shorter timeout of the user's.
//   - A SELECT needs SET CONSTRAINTS too, since it may call a function that writes.

// An ownStatement is one that a chain or a frame adds to those of its callers.
type ownStatement struct{ pgconn.StatementDescription }

func newOwnStatement(sql string, params ...uint32) *ownStatement {
	return &ownStatement{pgconn.StatementDescription{
		// The name is short, since each link sends several.
		Name: fmt.Sprintf("tm_link_%x", crc32.ChecksumIEEE([]byte(sql))), SQL: sql, ParamOIDs: params,
		// Without any, pgconn would have the server describe the statement at each use.
		Fields: make([]pgconn.FieldDescription, 1),
	}}
}

var (
	begin          = newOwnStatement("begin")
	setConstraints = newOwnStatement("set constraints all immediate")
	commit         = newOwnStatement("commit")
	readClock      = newOwnStatement("select pg_catalog.clock_timestamp()")

	inBinary = []int16{pgx.BinaryFormatCode}
)

const tooLate = "too late for this pipelined batch"

// The opening returns the server's clock, and NULL if a timeout is in force that is short enough.
// It fails by an invalid value, which tells the reader of the server's log what happened.
func newOpening(timeout time.Duration) *ownStatement {
	return newOwnStatement(fmt.Sprintf(`select pg_catalog.clock_timestamp(), case
when pg_catalog.clock_timestamp() > $1 then pg_catalog.set_config('statement_timeout', '%[2]s', true)
when pg_catalog.current_setting('statement_timeout')::pg_catalog.interval not between '1ms' and '%[1]dms'
then pg_catalog.set_config('statement_timeout', '%[1]d', true) end`, timeout.Milliseconds(), tooLate), pgtype.TimestamptzOID)
}

// sendOwn is for a chain, which has had its own statements prepared if the query mode allows.
func (c *Conn) sendOwn(p *pgconn.Pipeline, s *ownStatement, params ...[]byte) {
	s.send(p, c.mode == pgx.QueryExecModeCacheStatement, params...)
}

func (s *ownStatement) send(p *pgconn.Pipeline, byName bool, params ...[]byte) {
	formats := inBinary[:min(len(params), 1)] // One format stands for all.
	if byName {
		p.SendQueryStatement(&s.StatementDescription, params, formats, inBinary)
	} else {
		p.SendQueryParams(s.SQL, params, s.ParamOIDs, formats, inBinary)
	}
}

// A bound is the server's time after which a link must not start. For the later statements of a
// batch it is later by the limit. So a batch that started in time fails on it only by being slow itself.
type bound struct{ first, later [][]byte }

func newBound(t serverTime, limit time.Duration) bound {
	return bound{[][]byte{t.encode()}, [][]byte{t.add(limit).encode()}}
}

// sendLink buffers a link of statements that have been encoded.
func (c *Conn) sendLink(p *pgconn.Pipeline, settings *local.Settings, statements []statement, b bound) {
	byName := c.mode == pgx.QueryExecModeCacheStatement
	c.sendCheck(p, settings, byName)
	c.sendOwn(p, begin)
	before, after := aroundOpening(settings)
	sendSettings(p, before, byName)
	c.sendOwn(p, c.common.opening, b.first...)
	sendSettings(p, after, byName)
	for i := range statements {
		if i > 0 {
			c.sendOwn(p, c.common.opening, b.later...)
		}
		statements[i].send(p)
	}
	c.sendOwn(p, setConstraints)
	c.sendOwn(p, commit)
}

// aroundOpening says where a link's settings go. They follow the opening, which the server would otherwise plan
// anew for each search_path. But the opening must see a caller's own timeout, to keep the shorter of the two.
func aroundOpening(settings *local.Settings) (before, after *local.Settings) {
	if settings.SetsTimeout() {
		return settings, nil
	}
	return nil, settings
}

// A reading is the reply to an opening, or to readClock.
type reading struct {
	at         serverTime
	setTimeout bool
}

// receiveOpening reads the replies to a link up to its first statement.
func receiveOpening(p *pgconn.Pipeline, settings *local.Settings) (reading, error) {
	before, after := aroundOpening(settings)
	if err := receiveCheck(p, settings); err != nil {
		return reading{}, err
	}
	if err := skipReplies(p, 1+len(before.List())); err != nil {
		return reading{}, err
	}
	r, err := receiveReading(p)
	if err == nil {
		err = skipReplies(p, len(after.List()))
	}
	return r, err
}

func receiveReading(p *pgconn.Pipeline) (r reading, err error) {
	reader, err := nextReader(p)
	if err != nil {
		return r, err
	}
	if reader.NextRow() {
		row := reader.Values()
		if len(row) > 0 && len(row[0]) == 8 {
			r.at = serverTime(binary.BigEndian.Uint64(row[0]))
		}
		r.setTimeout = len(row) > 1 && row[1] != nil
	}
	_, err = reader.Close()
	if err == nil && r.at == 0 {
		err = errOutOfStep
	}
	return r, err
}

func skipReply(p *pgconn.Pipeline) error {
	reader, err := nextReader(p)
	if err == nil {
		_, err = reader.Close()
	}
	return err
}

// A failure is an error within a link, and where it came.
type failure struct {
	err       error
	at        *statement // nil if it came at one of the chain's own
	since     serverTime // the last reading before it
	isOverrun bool       // a batch was still running when the time for its statements was over
	inChecks  bool       // it came at SET CONSTRAINTS
}

// receiveBody reads the replies to a link that opened at the given time, and leaves any error in the call too.
func (c *Conn) receiveBody(p *pgconn.Pipeline, call *Call, opened serverTime) failure {
	f := failure{since: opened}
	for i := range call.statements {
		s := &call.statements[i]
		if i > 0 {
			next, err := receiveReading(p)
			if err != nil {
				call.err, f.err, f.isOverrun = err, err, sqlState(err) == invalidValue
				return f
			}
			f.since = next.at
		}
		if reader := s.open(p); reader != nil {
			call.copyRows(&s.result, reader, maxSize)
			s.tag, s.err = reader.Close()
		}
		if s.err != nil {
			f.err, f.at = s.err, s
			return f
		}
	}
	cutCommits := c.monitor.CutCommits()
	f.err = skipReply(p)
	f.inChecks = f.err != nil
	if f.err == nil {
		f.err = skipReply(p)
	}
	call.err = cmp.Or(f.err, c.checkCommit(cutCommits)) // The chain goes on after a commit that was cut short.
	return f
}
