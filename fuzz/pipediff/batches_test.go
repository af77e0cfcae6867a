package pipediff_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

type batchStatement struct {
	sql  string
	args args
}

var soundStatements = []batchStatement{
	{"insert into kv values ($1, $2) on conflict (k) do update set v = kv.v + 1", key},
	{"update kv set u = $2::int % 2 where k = $1 returning k", key}, // A later statement may mend the conflict.
	{"delete from kv where k = $1::int % 8", one},
	{"update kv set v = v + 2", none},
	{"select * from kv order by k", none},
	{"select v from kv where k = $1::int % 8", one},
	{"update kv set v = @v where k = @k", func(n int) []any { return []any{pgx.NamedArgs{"k": n % 8, "v": n}} }},
}

// These fail, or are slow, or keep their batch from sharing.
var oddStatements = []batchStatement{
	{"insert into kv values ($1, $2)", key},
	{"select 6 / (3 - i) from generate_series(1, 4) i", none},
	{"select fail_once($1)", newID},
	{"select fail_at_commit()", none},
	{"select nonsense($1)", one},
	{"select $1::int", key},
	{"select $1::int", func(int) []any { return []any{struct{}{}} }},
	{"select @a::int", func(int) []any { return []any{pgx.StrictNamedArgs{"b": 1}} }},
	{"do $$begin update kv set v = 0 where k = 1; end$$", none},
	{"select dawdle($1::int % 2 * 60)", one},
}

var errCallback = errors.New("the callback refuses")

// A transcript is all that a batch's caller has seen.
type transcript struct {
	strings.Builder
	// In its exec mode pgx goes on after an error, and in the others it repeats it. Pipelined
	// always repeats it, so in that mode the comparison ends at the first.
	endsAtError bool
	firstErr    error
}

func (t *transcript) note(seen any, err error) {
	switch {
	case !t.endsAtError, t.firstErr == nil && err == nil:
		fmt.Fprintln(t, seen, explain(err))
	case t.firstErr == nil: // A later callback may get it before Close returns it.
		fmt.Fprintln(t, explain(err))
	}
	if t.firstErr == nil && !errors.Is(err, pgx.ErrNoRows) {
		t.firstErr = err
	}
}

func (t *transcript) noteRows(rows pgx.Rows, limit int) {
	seen := readRows(rows, limit)
	t.note(seen, rows.Err())
}

func (t *transcript) noteRow(row pgx.Row) error {
	var value int
	err := row.Scan(&value)
	t.note(value, err)
	return err
}

// read takes the next result in one of four ways.
func (t *transcript) read(results pgx.BatchResults, way int) {
	switch way % 4 {
	case 0:
		t.note(results.Exec())
	case 1:
		_ = t.noteRow(results.QueryRow())
	default:
		rows, err := results.Query()
		t.note("query", err)
		t.noteRows(rows, []int{1, 9}[way%2])
	}
}

// addCallback gives a statement one of four callbacks, or none.
func (t *transcript) addCallback(q *pgx.QueuedQuery, way int) {
	switch way % 10 {
	case 0, 1:
		q.Exec(func(tag pgconn.CommandTag) error {
			t.note(tag, nil)
			return nil
		})
	case 2, 3:
		q.Query(func(rows pgx.Rows) error {
			t.noteRows(rows, 9)
			return nil
		})
	case 4:
		q.QueryRow(t.noteRow)
	case 5:
		q.Exec(func(pgconn.CommandTag) error { return errCallback })
	}
}

// sendBatch makes up a batch from the seed. It reads some results itself, or one too many, and leaves the rest to callbacks.
func sendBatch(ctx context.Context, db database, mode pgx.QueryExecMode, seed int) string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	t := transcript{endsAtError: mode == pgx.QueryExecModeExec}
	var batch pgx.Batch
	for range random.IntN(5) {
		s := pick(random, soundStatements)
		if random.IntN(6) == 0 {
			s = pick(random, oddStatements)
		}
		t.note(s.sql, nil)
		t.addCallback(batch.Queue(s.sql, s.args(random.IntN(256))...), random.Int())
	}
	reads := random.IntN(batch.Len() + 2)
	if t.endsAtError {
		reads = min(reads, batch.Len()) // There, one more would end the batch.
	}
	results := db.SendBatch(ctx, &batch)
	for range reads {
		t.read(results, random.Int())
	}
	err := results.Close()
	t.note("close", err)
	if errors.As(t.firstErr, new(*pgconn.PgError)) {
		fmt.Fprintln(&t, "failed:", err != nil)
	}
	t.note("close again", results.Close())
	t.read(results, random.Int())
	return t.String()
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
