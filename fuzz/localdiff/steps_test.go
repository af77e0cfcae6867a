package localdiff_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// An action returns what its caller has seen. It touches only that caller's rows, and
// but for a copy it may be repeated, so neither the schedule nor a retry changes the outcome.
type action func(ctx context.Context, db querier, caller, n int) (string, error)

type step struct {
	name string
	do   action
	// want is set where the reference cannot say. The step then has no effect.
	want string

	needsPgx      bool // database/sql has no such call, or does not survive it
	needsSettings bool // it means something else without any, or may fail before they are refused
	disturbs      bool // it may cost a connection
}

// The outcomes that are neither a result nor an SQLSTATE.
const (
	lost        = "lost"
	killed      = "57P01"
	cancelled   = "cancelled"
	refusedText = "refused"
	panicked    = "panicked"
)

var errSource = errors.New("the source has failed")

// outcome leaves out the wording of errors, which depends on the door.
func outcome(seen string, err error) string {
	var pgErr *pgconn.PgError
	switch {
	case err == nil:
		return "ok " + seen
	case errors.Is(err, context.Canceled):
		return cancelled
	case errors.As(err, &pgErr):
		return pgErr.Code
	case errors.Is(err, sql.ErrNoRows):
		return "no rows"
	case errors.Is(err, errPanicked):
		return panicked
	case strings.Contains(err.Error(), "cannot run under WithLocal"):
		return refusedText
	}
	return lost + ": " + err.Error()
}

type args func(caller, n int) []any

func none(int, int) []any       { return nil }
func own(caller, _ int) []any   { return []any{caller} }
func both(caller, n int) []any  { return []any{caller, n} }
func price(caller, n int) []any { return []any{caller, 1234567.89 + float64(n), "glad"} }

func fate(what string) args { return func(caller, _ int) []any { return []any{caller, what} } }

func exec(sql string, args args) action {
	return func(ctx context.Context, db querier, caller, n int) (string, error) {
		affected, err := db.exec(ctx, sql, args(caller, n))
		return fmt.Sprint(affected), err
	}
}

func queryRow[T any](sql string, args args) action {
	return func(ctx context.Context, db querier, caller, n int) (string, error) {
		var value T
		err := db.queryRow(ctx, sql, args(caller, n), &value)
		return fmt.Sprint(value), err
	}
}

// query reads at most limit rows, of one column of text.
func query(sql string, args args, limit int) action {
	return func(ctx context.Context, db querier, caller, n int) (seen string, err error) {
		left := limit
		err = db.query(ctx, sql, args(caller, n), func(row pgx.Row) (more bool, err error) {
			var value string
			err = row.Scan(&value)
			seen, left = seen+strings.TrimSpace(value)+",", left-1
			return left > 0, err
		})
		return seen, err
	}
}

// batch sends a write and a price, then the given text, and then asks who it is.
func batch(middle string) action {
	return func(ctx context.Context, db querier, caller, n int) (string, error) {
		var b pgx.Batch
		var stored, who string
		b.Queue(writeNote, caller, n)
		b.Queue(writePrice, price(caller, n)...).QueryRow(func(row pgx.Row) error { return row.Scan(&stored) })
		b.Queue(middle)
		b.Queue(whoami).QueryRow(func(row pgx.Row) error { return row.Scan(&who) })
		err := db.(viaPgx).SendBatch(ctx, &b).Close()
		return stored + who, err
	}
}

func copyFrom(failure error, table ...string) action {
	return func(ctx context.Context, db querier, caller, n int) (string, error) {
		source := pgx.CopyFromSlice(2, func(i int) ([]any, error) { return price(caller, n+i), failure })
		copied, err := db.(viaPgx).CopyFrom(ctx, table, []string{"caller", "amount", "mood"}, source)
		return fmt.Sprint(copied), err
	}
}

// giveUp cancels a statement that would not end by itself, at whichever stage it has reached.
func giveUp(ctx context.Context, db querier, _, n int) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(time.Duration(n%8)*500*time.Microsecond, cancel).Stop()
	_, err := exec("select pg_sleep(20), $1::int", own)(ctx, db, 0, 0)
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return "", err
}

type bomb struct{}

func (bomb) Value() (driver.Value, error) { panic(errPanicked) }
func (*bomb) Scan(any) error              { panic(errPanicked) }

var errPanicked = errors.New("the caller's code has panicked")

// survive turns a bomb's panic into an error.
func (do action) survive(ctx context.Context, db querier, caller, n int) (seen string, err error) {
	defer func() {
		switch value := recover(); value {
		case nil:
		case errPanicked:
			err = errPanicked
		default:
			panic(value)
		}
	}()
	return do(ctx, db, caller, n)
}

const (
	// A literal gets its value when it is prepared, by the TimeZone of that moment.
	whoami     = "select whoami() || extract(epoch from timestamptz '2020-01-01')"
	writeNote  = "insert into notes values (default, $1, $2) on conflict (tenant, caller) do update set n = excluded.n"
	writePrice = `insert into prices values ($1, $2, $3) on conflict (caller) do update set amount = excluded.amount
returning concat(amount, enum_first(mood))`
	writeLate = "insert into late values ($1, $2, whoami()) on conflict (caller) do update set fate = excluded.fate, who = excluded.who returning who"
	readNotes = "select concat(tenant, ' ', n) from notes where caller = $1"
)

var (
	askWho    = step{name: "whoami", do: queryRow[string](whoami, none)}
	readShape = step{name: "shape", do: queryRow[int64]("select * from shape", none)}
)

var steps = []step{
	askWho,
	readShape,
	{name: "write a note", do: exec(writeNote, both)},
	{name: "read notes", do: query(readNotes, own, 9)},
	{name: "read a note", do: queryRow[string](readNotes, own)},
	{name: "write another's note", do: exec("insert into notes values ('other', $1, $2)", both)},
	{name: "write a price", do: queryRow[string](writePrice, price)},
	{name: "write a price unseen", do: exec(writePrice, price)},
	{name: "read a price", do: queryRow[float32]("select amount from prices where caller = $1", own)},
	{name: "a literal's zone", do: query(whoami, none, 9)},
	{name: "no arguments", do: exec("select from generate_series(1, length(whoami()))", none)},
	{name: "leave rows unread", do: query("select whoami() from generate_series(1, 5)", none, 2)},
	{name: "large rows", do: query("select rpad(whoami(), 100000) from generate_series(1, 4)", none, 9)},
	{name: "fail amid rows", do: query("select (6 / (3 - i))::text from generate_series(1, 4) i", none, 9)},
	{name: "fail to parse", do: queryRow[string]("select nonsense", none)},
	{name: "pass the commit", do: queryRow[string](writeLate, fate("pass"))},
	{name: "fail at the commit", do: exec(writeLate, fate("fail"))},
	{name: "fail at the commit, with rows", do: query(writeLate, fate("fail"), 9)},

	{name: "a batch", do: batch("select 1"), needsPgx: true},
	{name: "a batch that fails", do: batch("select 1 / (random() * 0)::int"), needsPgx: true},
	{name: "copy", do: copyFrom(nil, "imports"), needsPgx: true},
	{name: "copy to a schema", do: copyFrom(nil, "bob", "imports"), needsPgx: true},
	{name: "copy from a bad source", do: copyFrom(errSource, "imports"), needsPgx: true},
	{name: "a scanner panics", do: queryRow[bomb](whoami, none), needsPgx: true},
	{name: "an encoder panics", do: exec(writeNote, func(caller, _ int) []any { return []any{caller, bomb{}} }), needsPgx: true, needsSettings: true},

	{name: "a procedure commits", do: exec("call commit_and_write($1)", own), needsSettings: true},
	{name: "a block commits", do: exec("do $$begin commit; end$$", none), needsSettings: true},
	{name: "a batch calls what commits", do: batch("call commit_and_write(0)"), needsPgx: true, needsSettings: true},
	{name: "a batch commits", do: batch("/* */ COMMIT"), want: refusedText, needsPgx: true, needsSettings: true},
	{name: "a text commits", do: exec("select 1; commit; delete from notes", none), want: refusedText, needsSettings: true},

	{name: "give up", do: giveUp, want: cancelled, needsSettings: true, disturbs: true},
	{name: "die", do: exec("select die(), pg_sleep(20)", none), want: killed, needsSettings: true, disturbs: true},
	{name: "die at the commit", do: exec(writeLate, fate("die")), want: killed, needsSettings: true, disturbs: true},
}
