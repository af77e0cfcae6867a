package pipediff_test

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

type querier interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

type database interface {
	querier
	Begin(context.Context) (pgx.Tx, error)
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// A step is one call. It returns all that its caller can see.
type step func(ctx context.Context, db querier, n int) string

func explain(err error) string {
	var code string
	if pgErr := (*pgconn.PgError)(nil); errors.As(err, &pgErr) {
		code = pgErr.Code
	}
	return fmt.Sprintf("%T %v [%s, safe %v, no rows %v]", err, err, code, pgconn.SafeToRetry(err), errors.Is(err, pgx.ErrNoRows))
}

type args = func(n int) []any

func none(int) []any  { return nil }
func one(n int) []any { return []any{n} }
func key(n int) []any { return []any{n % 8, n % 16} }

var lastID atomic.Int64

func newID(int) []any { return []any{lastID.Add(1)} }

func exec(sql string, args args) step {
	return func(ctx context.Context, db querier, n int) string {
		tag, err := db.Exec(ctx, sql, args(n)...)
		return fmt.Sprint(sql, tag, explain(err))
	}
}

func queryRow[T any](sql string, args args) step {
	return func(ctx context.Context, db querier, n int) string {
		var value T
		err := db.QueryRow(ctx, sql, args(n)...).Scan(&value)
		return fmt.Sprint(sql, value, explain(err))
	}
}

// query reads at most limit rows.
func query(sql string, args args, limit int) step {
	return func(ctx context.Context, db querier, n int) string {
		rows, err := db.Query(ctx, sql, args(n)...)
		return fmt.Sprint(sql, explain(err), readRows(rows, limit))
	}
}

func readRows(rows pgx.Rows, limit int) (seen string) {
	for i := 0; i < limit && rows.Next(); i++ {
		values, err := rows.Values()
		seen += fmt.Sprintf("%#v %q %v", values, rows.RawValues(), err)
		for _, f := range rows.FieldDescriptions() {
			seen += fmt.Sprint(f.Name, f.DataTypeOID, f.Format)
		}
	}
	rows.Close()
	return fmt.Sprint(seen, rows.CommandTag(), explain(rows.Err()), rows.Next())
}

func collect[T any](sql string, to pgx.RowToFunc[T]) step {
	return func(ctx context.Context, db querier, n int) string {
		rows, _ := db.Query(ctx, sql, n%8)
		values, err := pgx.CollectRows(rows, to)
		return fmt.Sprint(sql, values, explain(err))
	}
}

type valuer func() (driver.Value, error)

func (v valuer) Value() (driver.Value, error) { return v() }

type panicky struct{}

func (*panicky) Scan(src any) error { panic(fmt.Sprint("scanning ", src)) }

type rewriter struct{}

func (rewriter) RewriteQuery(_ context.Context, conn *pgx.Conn, sql string, args []any) (string, []any, error) {
	return fmt.Sprint(sql, " and ", conn != nil), args, nil
}

var steps = []step{
	exec("insert into kv values ($1, $2)", key),
	exec("insert into kv values ($1, $2) on conflict (k) do update set v = kv.v + 1", key),
	exec("update kv set u = $2::int % 2 where k = $1", key), // may fail at the commit
	queryRow[int]("update kv set u = $2::int % 2 where k = $1 returning k", key),
	query("update kv set u = $2::int % 2 where k = $1 returning k, v", key, 9),
	exec("insert into kv values ($1, $2, fail_at_commit())", key),
	queryRow[int]("update kv set v = $2, u = fail_at_commit() where k = $1 returning k", key),
	exec("update kv set v = 5, u = fail_at_commit() where k = 2", none),
	exec("select fail_once($1)", newID),
	queryRow[int]("select count_carelessly()", none),
	exec("delete from kv where k = $1::int % 8", one),
	exec("update kv set v = v + 2", none),
	exec("update kv set v = 1; select 1 / 0", none),
	exec("select $1::int", none),
	exec("select $1::int", key),
	exec("selec 1", none),
	exec("select nonsense($1)", one),
	exec("", none),
	exec("do $$begin update kv set v = 0 where k = 1; end$$", none),
	exec("select $1::int", func(int) []any { return []any{struct{}{}} }),
	exec("select $1::int", func(n int) []any { return []any{valuer(func() (driver.Value, error) { panic(n) })} }),
	exec("update kv set v = @v where k = @k", func(n int) []any { return []any{pgx.NamedArgs{"k": n % 8, "v": n}} }),
	exec("select @a::int", func(int) []any { return []any{pgx.StrictNamedArgs{"b": 1}} }),
	queryRow[int]("select $1::int", one),
	queryRow[int]("select $1::int", key),
	queryRow[int]("select $1::int", func(n int) []any { return []any{pgx.QueryExecModeSimpleProtocol, n} }),
	queryRow[bool]("select $1::int > 9", func(n int) []any { return []any{rewriter{}, n} }),
	queryRow[int]("select v from kv where k = $1::int % 8", one),
	queryRow[int]("select 'text'", none),
	queryRow[int]("select 1, 2", none),
	queryRow[int]("select null::int", none),
	queryRow[int]("select 6 / (3 - i) from generate_series(1, 4) i", none),
	queryRow[int]("delete from kv where k = 7", none),
	queryRow[pgtype.DriverBytes]("select 'x'::bytea", none),
	queryRow[panicky]("select $1::int", one),
	queryRow[[]string]("select $1::text[]", func(n int) []any { return []any{[]string{fmt.Sprint(n), ""}} }),
	queryRow[string]("select md5($1)", func(n int) []any { return []any{strings.Repeat("x", n<<9)} }),
	queryRow[string]("select md5($1::text)", func(n int) []any { return []any{pgtype.Text{String: strings.Repeat("x", n<<9), Valid: true}} }),
	query("select * from kv order by k", none, 9),
	query("select * from kv order by k", none, 1),
	query("select from kv", none, 9),
	query("select 6 / (3 - i) from generate_series(1, 4) i", none, 9),
	query("select 6 / (3 - i) from generate_series(1, 4) i", none, 1),
	query(`select '', null, '{"a": 1}'::jsonb, row(1, 'a'), '1/2'::pg_lsn, $1::int`, one, 9),
	query("select $1::int", func(n int) []any { return []any{pgx.QueryResultFormats{0}, n} }, 9),
	collect("select k, v from kv where k > $1 order by k", pgx.RowToStructByName[struct{ K, V int }]),
	collect("select k, v from kv where k > $1 order by k", pgx.RowToMap),
	collect("select k, v from kv where k > $1 order by k", pgx.RowTo[int]),
}

// slowSteps overstay if they share. Each number gives a new text, since one that has overstayed runs alone.
var slowSteps = []step{
	withNumber("insert into kv values (%d %% 8, 1, dawdle(60)) on conflict (k) do update set v = kv.v * 2"),
	withNumber("insert into slow_checks values (%d)"),
	func(ctx context.Context, db querier, n int) string {
		sql := fmt.Sprintf("with w as (update kv set v = v + 3 returning v) select sum(v), dawdle(60), %d from w", n)
		return query(sql, none, 9)(ctx, db, n)
	},
}

func withNumber(format string) step {
	return func(ctx context.Context, db querier, n int) string {
		return exec(fmt.Sprintf(format, n), none)(ctx, db, n)
	}
}

var schemaChanges = []string{
	"alter table shape add column if not exists b int default 2",
	"alter table shape drop column if exists b",
	"alter table shape alter a type text",
	"alter table shape alter a type int using a::int",
}

// readShape may fail once after a schema change, as in pgx, and must then recover. Under
// cache_describe a first try can also succeed in an outdated format, so it always tries twice.
func readShape(ctx context.Context, db querier, _ int) string {
	read := query("select * from shape", none, 9)
	read(ctx, db, 0)
	rows, _ := db.Query(ctx, "select * from shape")
	values, err := pgx.CollectRows(rows, pgx.RowToMap)
	return fmt.Sprint(values, explain(err))
}

// survive adds a panic to what the caller sees.
func (s step) survive(ctx context.Context, db querier, n int) (seen string) {
	defer func() {
		if value := recover(); value != nil {
			seen = fmt.Sprint("panic: ", value)
		}
	}()
	return s(ctx, db, n)
}

// transact runs some steps in a transaction.
func transact(ctx context.Context, db database, n int) (seen string) {
	tx, err := db.Begin(ctx)
	if err != nil {
		return explain(err)
	}
	for i := range n % 4 {
		seen += steps[(n/4+i*n)%len(steps)].survive(ctx, tx, n+i)
		if strings.Contains(seen, "panic: ") { // pgx leaves the connection busy
			_ = tx.Rollback(ctx)
			return seen
		}
		// How other steps fail in an aborted transaction depends on what the connection has cached.
		if strings.Contains(seen, "SQLSTATE") {
			seen += exec("select 1", none)(ctx, tx, n)
			break
		}
	}
	end := tx.Commit
	if n%5 == 0 {
		end = tx.Rollback
	}
	return fmt.Sprint(seen, explain(end(ctx)), explain(tx.Rollback(ctx)))
}
