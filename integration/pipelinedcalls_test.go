package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// The entries have no unique id, so that a write that runs twice shows.
const entriesSchema = `
create table entries (id bigint not null, u int unique deferrable initially deferred);
insert into entries values (0, 1);

-- The commit itself runs the query of a cursor that is to outlive it.
create function fail_at_commit() returns int language plpgsql as $$ begin
	execute 'declare doomed cursor with hold for select ln(i) from generate_series(0, 0) i';
	return null;
end $$;

-- If this is stopped halfway, its session keeps the lock.
create function sleep_with_lock(id bigint) returns bigint language plpgsql as $$ begin
	perform pg_advisory_lock(id);
	perform pg_sleep(0.06);
	perform pg_advisory_unlock(id);
	return id;
end $$`

const insertEntry = "insert into entries values ($1) returning id"

var (
	errWrongResult = errors.New("wrong result")
	errNone        = errors.New("no error")
)

// A callKind is one thing that callers do. Each call has an id, which it writes or reads back.
type callKind struct {
	name     string
	weight   int
	rows     int    // that it writes
	sqlState string // of the error that it must end in
	run      func(ctx context.Context, q *pgxpool.Pipelined, id int64) error
}

var callKinds = []callKind{
	{name: "read", weight: 30, run: echo("select $1::bigint")},
	{name: "write", weight: 30, rows: 1, run: echo(insertEntry)},
	{name: "long reply", weight: 8, run: readLongReply},
	{name: "batch", weight: 15, rows: 2, run: writeAround("select $1::bigint")},
	{name: "failing batch", weight: 2, sqlState: "22012", run: writeAround("select 1 / ($1::bigint * 0)")},
	{name: "failing write", weight: 2, sqlState: "22012", run: echo("insert into entries values ($1) returning 1 / (id * 0)")},
	{name: "deferred failure", weight: 2, sqlState: "23505", run: inline("insert into entries values (%d, 1)")},
	{name: "failing commit", weight: 2, sqlState: "2201E", run: inline("insert into entries values (%d, fail_at_commit())")},
	{name: "overstay", weight: 1, rows: 1, run: inline("insert into entries values (sleep_with_lock(%d))")},
	{name: "transaction", weight: 1, rows: 1, run: writeInTransaction},
	{name: "cancelled read", weight: 1, run: readAndLeave},
}

func pickCallKind() callKind {
	for {
		if kind := callKinds[rand.IntN(len(callKinds))]; rand.IntN(30) < kind.weight {
			return kind
		}
	}
}

func wantID(row pgx.Row, id int64) error {
	var got int64
	err := row.Scan(&got)
	if err == nil && got != id {
		return fmt.Errorf("%w: %d", errWrongResult, got)
	}
	return err
}

func echo(sql string) func(context.Context, *pgxpool.Pipelined, int64) error {
	return func(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
		return wantID(q.QueryRow(ctx, sql, id), id)
	}
}

// inline puts the id in the text. That needs no preparing, so it shares however the last such call ended.
func inline(format string) func(context.Context, *pgxpool.Pipelined, int64) error {
	return func(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
		tag, err := q.Exec(ctx, fmt.Sprintf(format, id))
		if err == nil && tag.String() != "INSERT 0 1" {
			return fmt.Errorf("%w: %s", errWrongResult, tag)
		}
		return err
	}
}

// readLongReply overflows the server's buffer, so that replies begin while it is still at work.
func readLongReply(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
	var got string
	err := q.QueryRow(ctx, "select repeat($1::bigint || ' ', 3000)", id).Scan(&got)
	if err == nil && got != strings.Repeat(strconv.FormatInt(id, 10)+" ", 3000) {
		return fmt.Errorf("%w: %.20s", errWrongResult, got)
	}
	return err
}

func writeAround(middle string) func(context.Context, *pgxpool.Pipelined, int64) error {
	return func(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
		var batch pgx.Batch
		for _, sql := range []string{insertEntry, middle, insertEntry} {
			batch.Queue(sql, id).QueryRow(func(row pgx.Row) error { return wantID(row, id) })
		}
		return q.SendBatch(ctx, &batch).Close()
	}
}

func writeInTransaction(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
	return pgx.BeginFunc(ctx, q, func(tx pgx.Tx) error { return wantID(tx.QueryRow(ctx, insertEntry, id), id) })
}

func readAndLeave(ctx context.Context, q *pgxpool.Pipelined, id int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(rand.N(20*time.Millisecond), cancel).Stop()
	err := wantID(q.QueryRow(ctx, "select $1::bigint", id), id)
	if ctx.Err() != nil && !errors.Is(err, errWrongResult) {
		return nil
	}
	return err
}

// An entryBook has what each caller was told, to compare with the table.
type entryBook struct {
	lastID atomic.Int64
	mu     sync.Mutex
	calls  []bookedCall
}

type bookedCall struct {
	id   int64
	kind callKind
	err  error
}

// call makes a call of some kind, and returns an error if it did not end as that kind must.
func (b *entryBook) call(ctx context.Context, q *pgxpool.Pipelined, mayBeLost bool) error {
	id, kind := b.lastID.Add(1), pickCallKind()
	err := kind.run(ctx, q, id)
	b.mu.Lock()
	b.calls = append(b.calls, bookedCall{id, kind, err})
	b.mu.Unlock()

	var refusal *pgconn.PgError
	switch {
	case err == nil:
		if kind.sqlState == "" {
			return nil
		}
	case errors.As(err, &refusal):
		if refusal.Code == kind.sqlState {
			return nil
		}
	case mayBeLost && ctx.Err() == nil && !errors.Is(err, errWrongResult):
		return nil
	}
	return fmt.Errorf("%s %d, which should have SQLSTATE %q: %w", kind.name, id, kind.sqlState, cmp.Or(err, errNone))
}

func (b *entryBook) audit(t *testing.T, db testserver.Login) {
	t.Helper()
	rows, _ := newPool(t, db.DSN()).Query(t.Context(), "select id from entries")
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	check(t, err)
	written := map[int64]int{}
	for _, id := range ids {
		written[id]++
	}
	var audited outcomes
	for _, c := range b.calls {
		n := written[c.id]
		mayHaveAll := n == c.kind.rows && !pgconn.SafeToRetry(c.err)
		mayHaveNone := n == 0 && c.err != nil
		if mayHaveAll || mayHaveNone {
			audited.record(nil)
		} else {
			audited.record(fmt.Errorf("%s %d wrote %d rows, and was told: %w", c.kind.name, c.id, n, cmp.Or(c.err, errNone)))
		}
	}
	audited.wantNoFailure(t, "the table")
}
