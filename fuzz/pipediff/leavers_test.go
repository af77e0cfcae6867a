package pipediff_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A stage is when a caller's context ends.
type stage int

const (
	inTheQueue stage = iota
	atItsTurn
	whilePrepared
	whileEncoded
	whileRunning
	stages
)

// A leaver writes its id, and is cancelled at some stage.
type leaver struct {
	id     int
	stage  stage
	ctx    context.Context
	cancel context.CancelFunc
	err    error
}

type leaverKey struct{}

func newLeaver(ctx context.Context, id int, at stage) *leaver {
	l := &leaver{id: id, stage: at}
	l.ctx, l.cancel = context.WithCancel(context.WithValue(ctx, leaverKey{}, l))
	return l
}

func (l *leaver) reach(s stage) {
	if l != nil && l.stage == s {
		l.cancel()
	}
}

func (l *leaver) call(t *testing.T, db querier) {
	var left atomic.Bool
	defer left.Store(true)
	id := valuer(func() (driver.Value, error) {
		if l.reach(whileEncoded); l.stage == whileRunning {
			time.AfterFunc(time.Duration(l.id%4)*500*time.Microsecond, l.cancel)
		}
		if time.Sleep(100 * time.Microsecond); left.Load() {
			t.Errorf("caller %d left while its argument was in use", l.id)
		}
		return int64(l.id), nil
	})
	var got int
	l.err = db.QueryRow(l.ctx, "insert into doubt select $1 from pg_sleep(0.001) returning id", id).Scan(&got)
	if l.err == nil && got != l.id || l.err != nil && !errors.Is(l.err, context.Canceled) {
		t.Errorf("caller %d got %d and %v", l.id, got, l.err)
	}
}

func (l *leaver) audit(t *testing.T, written int) {
	if written > 1 || l.err == nil && written == 0 || pgconn.SafeToRetry(l.err) && written > 0 {
		t.Errorf("caller %d was told %s, and wrote %d rows", l.id, explain(l.err), written)
	}
}

// A stageTracer tells leavers of the stages that only a tracer sees.
type stageTracer struct{}

func reach(ctx context.Context, s stage) context.Context {
	l, _ := ctx.Value(leaverKey{}).(*leaver)
	l.reach(s)
	return ctx
}

func (stageTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return reach(ctx, atItsTurn)
}

func (stageTracer) TracePrepareStart(ctx context.Context, _ *pgx.Conn, _ pgx.TracePrepareStartData) context.Context {
	return reach(ctx, whilePrepared)
}

func (stageTracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (stageTracer) TracePrepareEnd(context.Context, *pgx.Conn, pgx.TracePrepareEndData) {}
