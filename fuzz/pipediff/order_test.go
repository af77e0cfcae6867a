package pipediff_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Each row of the history has when its transaction began, and whether it ran under a shared statement's timeout.
const (
	historySchema = `create table history (position serial, caller int, version int,
	began timestamptz default now(), shared bool default current_setting('statement_timeout') <> '0')`
	writeVersion = "insert into history (caller, version) values ($1, $2)"
)

// Each holdUp is the calls that go ahead of the writers. Together they outlast a writer's stay after it has given up.
var holdUps = [][]string{
	{"select at_commit('select dawdle(200)')"},
	{"select dawdle(35)", "select dawdle(35)", "select dawdle(35)", "select dawdle(35)", "select dawdle(35)"},
	{"select dawdle(30)", "select at_commit('select dawdle(90)')", "select dawdle(30)"},
	{"select dawdle(120)"},
	{"select dawdle(20)"},
	{"select count(*) from kv"}, // which is locked
}

func FuzzOrderAfterATimeout(f *testing.F) {
	f.Add(byte(1), byte(0), []byte{0, 255})
	f.Fuzz(func(t *testing.T, settings, holdUp byte, patience []byte) {
		playTimeouts(t, settings, holdUps[int(holdUp)%len(holdUps)], patience[:min(len(patience), 8)])
	})
}

func TestOrderAfterATimeout(t *testing.T) {
	leftInDoubt := 0
	for i, holdUp := range holdUps {
		leftInDoubt += playTimeouts(t, byte(i), holdUp, []byte{0, 10, 40, 120})
	}
	t.Logf("%d writes were given up after they had been sent", leftInDoubt)
	if leftInDoubt == 0 {
		t.Error("some must be")
	}
}

// A hastyWriter writes version 1 and may give up on it. Then it writes version 2.
type hastyWriter struct {
	id       int
	patience time.Duration // from when its statement is encoded
	firstErr error
	returned time.Time
}

// playTimeouts queues writers behind a hold-up on one connection, and frees another once the first of them has returned.
// It returns how many gave up on a write that had been sent.
func playTimeouts(t *testing.T, settings byte, holdUp []string, patience []byte) (leftInDoubt int) {
	r := newRun(t, settings, 2)
	r.change(historySchema)
	spare, err := r.ours.Acquire(r.ctx)
	r.must(err)
	freeSpare := sync.OnceFunc(spare.Release)
	defer freeSpare()
	q := r.ours.Pipelined()
	_, err = q.Exec(r.ctx, writeVersion, -1, 0) // Only a prepared statement shares.
	r.must(err)

	for _, sql := range holdUp {
		r.queue(func() {
			if _, err := q.Exec(r.ctx, sql); err != nil {
				r.Errorf("%s: %v", sql, err)
			}
		})
	}
	var writers []*hastyWriter
	for id, ms := range patience {
		w := &hastyWriter{id: id, patience: time.Duration(ms) * time.Millisecond / 2}
		writers = append(writers, w)
		r.queue(func() {
			w.writeFirst(r.ctx, q)
			freeSpare()
			if _, err := q.Exec(r.ctx, writeVersion, id, 2); err != nil {
				r.Errorf("caller %d's second write: %v", id, err)
			}
		})
	}
	wait := r.lockBriefly("lock table kv")
	r.endRound()
	wait()

	for _, w := range writers {
		if err := w.audit(r.ctx); err != nil {
			r.Errorf("caller %d, behind %q, was told %s: %v", w.id, holdUp, explain(w.firstErr), err)
		}
		if w.firstErr != nil && !pgconn.SafeToRetry(w.firstErr) {
			leftInDoubt++
		}
	}
	return leftInDoubt
}

func (w *hastyWriter) writeFirst(ctx context.Context, db querier) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	version := valuer(func() (driver.Value, error) {
		time.AfterFunc(w.patience, cancel)
		return int64(1), nil
	})
	_, w.firstErr = db.Exec(ctx, writeVersion, w.id, version)
	w.returned = time.Now()
}

// audit allows the first write to end last only where pgx's pool does too: if it was under way
// when its caller gave up, or had a connection to itself. The server has this machine's clock.
func (w *hastyWriter) audit(ctx context.Context) error {
	var firsts, seconds int
	var startedLate, overwrote bool
	err := ourAdmin.QueryRow(ctx, `select count(*) filter (where version = 1), count(*) filter (where version = 2),
		bool_or(version = 1 and shared and began > $2), (array_agg(version order by position desc))[1] = 1
		from history where caller = $1`, w.id, w.returned).Scan(&firsts, &seconds, &startedLate, &overwrote)
	switch {
	case err != nil:
		return err
	case w.firstErr != nil && !errors.Is(w.firstErr, context.Canceled):
		return errors.New("that is not the error of its context")
	case seconds != 1, firsts > 1, firsts == 0 && w.firstErr == nil, firsts == 1 && pgconn.SafeToRetry(w.firstErr):
		return fmt.Errorf("its first write is there %d times, and its second %d", firsts, seconds)
	case startedLate:
		return fmt.Errorf("its first write began after it had returned (and overwrote the second: %v)", overwrote)
	case overwrote && w.firstErr == nil:
		return errors.New("its first write overwrote the second")
	}
	return nil
}
