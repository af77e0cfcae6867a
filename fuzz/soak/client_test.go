package soak_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

const (
	maxConns       = 4
	maxCapacity    = 6
	workersPerPool = 10
	burstSize      = 12
	requestTimeout = 400 * time.Millisecond
)

// A client is one pool, and the checks on what it lends.
type client struct {
	*soak
	pool *pgxpool.Pool
	open atomic.Int32
	lent sync.Map // of *pgx.Conn
}

func (s *soak) newClient(params ...string) *client {
	cfg, err := pgxpool.ParseConfig(s.db.Via(s.proxy.Addr()).DSN(append(params, waitForStandby)...))
	s.must(err)
	c := &client{soak: s}
	cfg.MaxConns, cfg.MaxCapacity, cfg.Logger = maxConns, maxCapacity, slog.New(slog.DiscardHandler)
	cfg.AfterConnect = func(context.Context, *pgx.Conn) error {
		if n := c.open.Add(1); n > maxCapacity {
			s.Errorf("%s has %d connections", cfg.Name, n)
		}
		return nil
	}
	cfg.BeforeClose = func(*pgx.Conn) { c.open.Add(-1) }
	cfg.OnEvent = func(e wm.Event) {
		if e.Kind == wm.EventPanic || e.Kind == wm.EventError {
			s.Errorf("%s: %s: %v", e.Pool, e.Reason, e.Err)
		}
	}
	c.pool, err = pgxpool.NewWithConfig(s.Context(), cfg)
	s.must(err)
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := c.pool.Shutdown(ctx); err != nil || c.open.Load() != 0 {
			s.Errorf("%s left %d connections open: %v", cfg.Name, c.open.Load(), err)
		}
	})
	return c
}

func (c *client) resize(to int) {
	_, err := c.pool.ResizePool(c.Context(), to)
	c.must(err)
}

// write makes an entry in some way, or a burst of them.
func (c *client) write(random *rand.Rand) {
	ctx, cancel := context.WithTimeout(c.Context(), requestTimeout)
	defer cancel()
	takes := 0.0
	if random.IntN(4) == 0 {
		takes = 0.02 * random.Float64()
	}
	if random.IntN(100) == 0 {
		defer time.AfterFunc(time.Duration(random.Float64()*takes*float64(time.Second)), cancel).Stop()
	}
	ways := []method{
		{insert: c.byExec},
		{insert: c.byBatch},
		{insert: inTransaction(c.pool)},
		{insert: c.onOwnConnection},
		{insert: inTransaction(c.pool.Pipelined())},
		c.pickPipelined(random),
	}
	if choice := random.IntN(len(ways) + 1); choice < len(ways) {
		c.enter(ctx, random, ways[choice], takes)
		return
	}
	// A burst outnumbers the connections, so that its statements share them.
	var burst sync.WaitGroup
	for i := range burstSize {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		burst.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout>>own.IntN(8))
			defer cancel()
			c.enter(ctx, own, c.pickPipelined(own), takes*float64(i%2)/4)
		})
	}
	burst.Wait()
}

// A way is one method of making an entry, which takes the server so many seconds.
type way func(ctx context.Context, id int64, takes float64) error

type method struct {
	insert way
	// Like pgx, the others acknowledge a commit whose wait for the standby an operator has cut short.
	noticesCutCommit bool
}

func (c *client) pickPipelined(random *rand.Rand) method {
	m := method{insert: c.pipelined, noticesCutCommit: true}
	switch random.IntN(16) {
	case 0:
		m.insert = c.pipelinedOnAccount
	case 1:
		m.insert = c.transfer(awaitAccount)
	case 2, 3, 4, 5:
		m.insert = c.transfer("select 1")
	}
	return m
}

// enter makes one entry, and like a real service tries again if nothing was sent.
func (c *client) enter(ctx context.Context, random *rand.Rand, m method, takes float64) {
	id, operatorCancelled := c.ledger.newID(), c.standby.watchCancels()
	retries, err := 0, m.insert(ctx, id, takes)
	for ; pgconn.SafeToRetry(err) && retries < 2 && pause(ctx, random, 20*time.Millisecond); retries++ {
		err = m.insert(ctx, id, takes)
	}
	switch {
	case err == nil:
		c.ledger.record(id, acknowledged, retries)
		if m.noticesCutCommit || !operatorCancelled() {
			c.ledger.promise(id)
		}
	case pgconn.SafeToRetry(err):
		c.ledger.record(id, unsent, retries)
	default:
		c.ledger.record(id, inDoubt, retries)
	}
	// A cancel meant for another caller's query would show here.
	if sqlState(err) == queryCanceled && ctx.Err() == nil && !operatorCancelled() {
		c.Errorf("write %d was cancelled by somebody else: %v", id, err)
	}
}

const (
	lockNotAvailable = "55P03"
	queryCanceled    = "57014"
)

func sqlState(err error) string {
	if pgErr := new(pgconn.PgError); errors.As(err, &pgErr) {
		return pgErr.Code
	}
	return ""
}

func (c *client) byExec(ctx context.Context, id int64, takes float64) error {
	_, err := c.pool.Exec(ctx, insertEntry, id, takes)
	return err
}

func (c *client) byBatch(ctx context.Context, id int64, takes float64) error {
	var batch pgx.Batch
	batch.Queue(insertEntry, id, takes)
	return c.pool.SendBatch(ctx, &batch).Close()
}

func inTransaction(db interface {
	Begin(context.Context) (pgx.Tx, error)
}) way {
	return func(ctx context.Context, id int64, takes float64) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insertEntry, id, takes)
			return err
		})
	}
}

func (c *client) pipelined(ctx context.Context, id int64, takes float64) error {
	var got int64
	err := c.pool.Pipelined().QueryRow(ctx, insertEntry+` returning id`, id, takes).Scan(&got)
	if err == nil && got != id {
		c.Errorf("write %d got the result of write %d", id, got)
	}
	return err
}

// pipelinedOnAccount has a new text each time, so it shares although the last has overstayed.
func (c *client) pipelinedOnAccount(ctx context.Context, id int64, _ float64) error {
	_, err := c.pool.Pipelined().Exec(ctx, fmt.Sprintf("insert into ledger select %d from (%s) account", id, awaitAccount))
	return err
}

// transfer sends a batch with a statement between its two halves.
func (c *client) transfer(between string) way {
	return func(ctx context.Context, id int64, _ float64) error {
		var batch pgx.Batch
		queueHalf := func(id int64) {
			batch.Queue(insertHalf, id, id).QueryRow(func(row pgx.Row) error {
				var got int64
				err := row.Scan(&got)
				if err == nil && got != id {
					c.Errorf("write %d got the result of write %d", id, got)
				}
				return err
			})
		}
		queueHalf(id)
		batch.Queue(between)
		queueHalf(-id)
		return c.pool.Pipelined().SendBatch(ctx, &batch).Close()
	}
}

// onOwnConnection marks the session, and checks that nobody else used it meanwhile.
func (c *client) onOwnConnection(ctx context.Context, id int64, takes float64) error {
	return c.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		if _, shared := c.lent.LoadOrStore(conn.Conn(), id); shared || conn.Conn().PgConn().TxStatus() != 'I' {
			c.Errorf("write %d got a connection that is lent, or inside a transaction", id)
		}
		defer c.lent.Delete(conn.Conn())
		mark, found := strconv.FormatInt(id, 10), ""
		if _, err := conn.Exec(ctx, `select set_config('soak.holder', $1, false)`, mark); err != nil {
			return err
		}
		err := conn.QueryRow(ctx, insertEntry+` returning current_setting('soak.holder')`, id, takes).Scan(&found)
		if err == nil && found != mark {
			c.Errorf("write %d shared its session with write %s", id, found)
		}
		return err
	})
}

// holdAll borrows as many working connections as the pool can have.
func (c *client) holdAll() (release func()) {
	c.resize(maxCapacity)
	var held []*pgxpool.Conn
	c.eventually(func() error {
		ctx, cancel := context.WithTimeout(c.Context(), 5*time.Second)
		defer cancel()
		// One query first, which closes a breaker that is half-open.
		err := c.pool.Ping(ctx)
		for err == nil && len(held) < maxCapacity {
			var conn *pgxpool.Conn
			if conn, err = c.pool.Acquire(ctx); err == nil {
				held = append(held, conn)
				err = conn.Ping(ctx)
			}
		}
		if s := c.pool.Stats(); err != nil || s.ActiveConnections != maxCapacity || s.IdleConnections+s.WaitingRequests+s.Opening+s.Closing != 0 {
			releaseAll(held)
			held = nil
			return errors.Join(fmt.Errorf("cannot hold every connection of %+v", s), err)
		}
		return nil
	})
	return func() {
		releaseAll(held)
		c.resize(maxConns)
	}
}

func releaseAll(conns []*pgxpool.Conn) {
	for _, conn := range conns {
		conn.Release()
	}
}
