package dropin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// The parts of the API that both pools have, with C and S for their own types.
type (
	conn interface {
		Release()
		Hijack() *pgx.Conn
		Conn() *pgx.Conn
	}
	stat interface {
		AcquireCount() int64
		AcquiredConns() int32
		CanceledAcquireCount() int64
		ConstructingConns() int32
		EmptyAcquireCount() int64
		IdleConns() int32
		MaxConns() int32
		NewConnsCount() int64
		TotalConns() int32
	}
	anyPool[C conn, S stat] interface {
		Acquire(context.Context) (C, error)
		AcquireAllIdle(context.Context) []C
		Begin(context.Context) (pgx.Tx, error)
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Reset()
		Close()
		Stat() S
	}
)

const (
	acquire = iota
	acquireCancelled
	acquireAllIdle
	release
	releaseAgain
	releaseClosed
	releaseInTransaction
	hijack
	exec
	execTimingOut
	begin
	commit
	rollback
	reset
	idle
	rejectNext
	failNext
	operations
)

var errPrepare = errors.New("prepare failed")

// hooks are the same for both pools. The script arms them.
type hooks struct {
	reject, fail bool
	closes       atomic.Int32
}

func (h *hooks) prepare(context.Context, *pgx.Conn) (keep bool, err error) {
	if h.fail {
		err = errPrepare
	}
	keep = !h.reject
	h.reject, h.fail = false, false
	return keep, err
}

func (h *hooks) beforeClose(*pgx.Conn) { h.closes.Add(1) }

// FuzzOperations runs one script on both pools, and compares each step's
// outcome, the figures after it, and what the server has seen.
func FuzzOperations(f *testing.F) {
	f.Add(uint8(1), false, []byte{acquire, acquire, acquire, release, releaseAgain, acquire, reset, release, exec})
	f.Add(uint8(0), true, []byte{exec, rejectNext, exec, failNext, exec, idle, exec, execTimingOut, begin, acquire, commit})
	f.Add(uint8(3), false, []byte{acquire, acquire, begin, releaseClosed, releaseInTransaction, rollback, acquireAllIdle, hijack, acquireCancelled})
	f.Fuzz(func(t *testing.T, size uint8, prepares bool, script []byte) {
		script = script[:min(len(script), 64)]
		dsn := fmt.Sprint(fakepg.DSN, "pool_health_check_period=1h pool_max_conns=", 1+size%4)
		var want, got []string
		synctest.Test(t, func(t *testing.T) {
			server, h := new(fakepg.Server), new(hooks)
			config := must(upstream.ParseConfig(dsn))
			server.Wire(&config.ConnConfig.Config)
			if config.BeforeClose = h.beforeClose; prepares {
				config.PrepareConn = h.prepare
			}
			want = play(t.Context(), must(upstream.NewWithConfig(t.Context(), config)), server, h, script)
		})
		synctest.Test(t, func(t *testing.T) {
			server, h := new(fakepg.Server), new(hooks)
			config := must(pgxpool.ParseConfig(dsn))
			server.Wire(&config.ConnConfig.Config)
			if config.BeforeClose = h.beforeClose; prepares {
				config.PrepareConn = h.prepare
			}
			got = play(t.Context(), must(pgxpool.NewWithConfig(t.Context(), config)), server, h, script)
		})
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("step %d of %v:\n got %s\nwant %s", i, script, got[i], want[i])
			}
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type player[C conn, S stat] struct {
	pool           anyPool[C, S]
	hooks          *hooks
	held, released []C
	txs            []pgx.Tx
}

func play[C conn, S stat](ctx context.Context, pool anyPool[C, S], server *fakepg.Server, h *hooks, script []byte) (log []string) {
	p := &player[C, S]{pool: pool, hooks: h}
	record := func(err error) {
		time.Sleep(10 * time.Millisecond)
		synctest.Wait()
		s, seen := pool.Stat(), server.Counts()
		log = append(log, fmt.Sprintf("%v; acquired %d idle %d constructing %d total %d max %d; acquires %d empty %d canceled %d new %d; closes %d; server %d",
			kind(err), s.AcquiredConns(), s.IdleConns(), s.ConstructingConns(), s.TotalConns(), s.MaxConns(),
			s.AcquireCount(), s.EmptyAcquireCount(), s.CanceledAcquireCount(), s.NewConnsCount(), h.closes.Load(), seen.Open))
	}
	for _, step := range script {
		ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		record(p.step(ctx, step%operations, int(step/operations)))
		cancel()
	}
	for _, c := range p.held {
		c.Release()
	}
	for _, tx := range p.txs {
		record(tx.Rollback(ctx))
	}
	pool.Close()
	_, err := pool.Acquire(ctx)
	record(err)
	time.Sleep(time.Second) // for the timer that pgx's pool leaves behind
	return log
}

func (p *player[C, S]) step(ctx context.Context, operation byte, which int) (err error) {
	switch operation {
	case acquireCancelled:
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		_, err = p.pool.Acquire(cancelled)
	case acquire:
		var c C
		if c, err = p.pool.Acquire(ctx); err == nil {
			p.held = append(p.held, c)
		}
	case acquireAllIdle:
		p.held = append(p.held, p.pool.AcquireAllIdle(ctx)...)
	case release, releaseClosed, releaseInTransaction, hijack:
		if len(p.held) > 0 {
			return p.endLoan(ctx, operation, take(&p.held, which))
		}
	case releaseAgain:
		if len(p.released) > 0 {
			p.released[which%len(p.released)].Release()
		}
	case exec:
		_, err = p.pool.Exec(ctx, "select")
	case execTimingOut:
		_, err = p.pool.Exec(ctx, "hang")
	case begin:
		var tx pgx.Tx
		if tx, err = p.pool.Begin(ctx); err == nil {
			p.txs = append(p.txs, tx)
		}
	case commit:
		if len(p.txs) > 0 {
			err = p.txs[which%len(p.txs)].Commit(ctx)
		}
	case rollback:
		if len(p.txs) > 0 {
			err = p.txs[which%len(p.txs)].Rollback(ctx)
		}
	case reset:
		p.pool.Reset()
	case idle:
		time.Sleep(2 * time.Second)
	case rejectNext:
		p.hooks.reject = true
	case failNext:
		p.hooks.fail = true
	}
	return err
}

func (p *player[C, S]) endLoan(ctx context.Context, operation byte, c C) (err error) {
	switch operation {
	case releaseClosed:
		err = c.Conn().Close(ctx)
	case releaseInTransaction:
		_, err = c.Conn().Exec(ctx, "begin")
	case hijack:
		err = c.Hijack().Close(ctx)
	}
	c.Release()
	p.released = append(p.released, c)
	return err
}

func take[C conn](from *[]C, which int) C {
	i := which % len(*from)
	c := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return c
}

// kind returns the sentinel that err matches, since the texts differ.
func kind(err error) error {
	for _, sentinel := range []error{context.Canceled, context.DeadlineExceeded, puddle.ErrClosedPool} {
		if errors.Is(err, sentinel) {
			return sentinel
		}
	}
	return err
}
