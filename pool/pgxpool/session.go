package pgxpool

import (
	"context"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/internal/sqlhandle"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/monitor"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// A session is what the core lends: a connection, and all that a loan of it
// needs. Whoever holds the lease owns every field.
type session struct {
	lease   pool.Lease[*session]
	conns   slab[Conn]
	pg      *pgconn.PgConn
	tracer  ReleaseTracer
	monitor monitor.Monitor

	conn        *pgx.Conn
	driverConn  *stdlib.Conn // conn, for database/sql
	localDriver localDriver  // driverConn, under WithLocal
	owner       *Pool
	rows        slab[poolRows]
	row         slab[poolRow]
	txs         slab[guardedTx]
	local       lastLocal
	era         pgfault.Era
	discarded   bool            // by a DB or a pipeline
	sql         *sqlhandle.Conn // nil until a DB from OpenDB borrows it
	pipeline    *pipeline.Conn  // nil until Pipelined or WithLocal needs it
}

// A slab hands out values that are never reused, many to an allocation. So a
// stale handle stays dead, however often its connection is lent again.
type slab[T any] struct {
	values *[slabSize]T
	left   int
}

// The allocator adds a one-word header, with which 127 values of a word or two fill a size class.
const slabSize = 127

func (s *slab[T]) next() *T {
	if s.left == 0 {
		s.values, s.left = new([slabSize]T), slabSize
	}
	s.left--
	return &s.values[s.left]
}

// newConn begins a loan.
func newConn(lease pool.Lease[*session]) *Conn {
	s := lease.Value()
	s.lease = lease
	c := s.conns.next()
	c.session = s
	return c
}

func (s *session) pipelineConn() *pipeline.Conn {
	if s.pipeline == nil {
		s.pipeline = s.owner.pipelines().NewConn(s.conn, &s.monitor, func(sound bool) {
			s.discarded = s.discarded || !sound
			s.endLease()
		})
	}
	return s.pipeline
}

func (s *session) socket() net.Conn { return pgfault.Socket(s.pg) }

func (s *session) reusable() bool {
	return !s.pg.IsClosed() && !s.pg.IsBusy() && s.pg.TxStatus() == 'I' && !s.monitor.Severed()
}

func (s *session) ping(ctx context.Context) error {
	err := s.monitor.Ping(ctx, s.conn.Ping)
	if err == nil {
		s.owner.recovery.AfterPing(ctx)
	}
	return err
}

// releaseSlow ends a loan that is traced, or in which something went wrong.
func (s *session) releaseSlow() {
	if s.tracer != nil {
		defer s.endLease() // It runs also if the tracer panics.
		s.tracer.TraceRelease(s.owner.public, TraceReleaseData{Conn: s.conn})
		return
	}
	s.endLease()
}

// endLease keeps or closes the connection, by what the monitor saw during the loan.
func (s *session) endLease() {
	keep := !s.discarded && s.reusable()
	refusedWrite := s.monitor.RefusedWrite()
	s.monitor.ForgetRefusal()
	switch fault := s.monitor.Fault(); {
	case fault != nil:
		s.lease.Fail(fault)
	case refusedWrite:
		s.owner.recovery.AfterRefusedWrite(s.pg, s.era, s.lease, keep)
	case !keep:
		s.lease.Destroy()
	default:
		s.lease.Release()
	}
}
