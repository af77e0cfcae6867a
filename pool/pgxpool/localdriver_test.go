package pgxpool_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

var columnsOfManyTypes = []string{
	"true", `'\x00ff'::bytea`, "''::bytea", "7::int2", "-7::int4", "9007199254740993", "0.1::float4", "'NaN'::float8",
	"1.50", "1.5::numeric(6, 2)", "1234::numeric(3, -1)", "'a'::text", "'a'::varchar", "'a'::varchar(5)", "'a'::char(3)",
	"'a'::name", `'a'::"char"`, "b'101'", "b'101'::varbit", "b'101'::varbit(9)",
	"date '2020-02-29'", "date 'infinity'", "timestamp '2020-01-02 03:04:05.678'", "'2020-01-02'::timestamp(2)",
	"timestamptz '2020-01-02 03:04+05'", "'-infinity'::timestamptz(0)", "time '03:04'", "'03:04+05'::timetz(1)",
	"interval '1 day'", "'1 day'::interval(3)", "'1 day'::interval day", "'1.5 s'::interval minute to second(1)",
	`'{"a": 1}'::json`, `'[1]'::jsonb`, "'<a/>'::xml", "7::oid", "'7'::xid", "'7'::cid", "'7'::xid8",
	"'00000000-0000-0000-0000-000000000007'::uuid", "inet '192.0.2.1'", "point(1, 2)", "'1/2'::pg_lsn", "1::money",
	"array[1, 2]", "array['a', null]", "int4range(1, 5)", "row(1, 'a')",
}

var nullColumns = []string{"null::int", "null::bytea", "null::int[]", "null::json"}

type (
	label     string
	bytesFunc func([]byte) error
)

func (f bytesFunc) ScanBytes(b []byte) error { return f(b) }

func newOf[T any]() (dest, result any) {
	value := new(T)
	return value, value
}

// A destination also returns where its result is. Many fail, and must fail alike.
type destination = func() (dest, result any)

var sqlDestinations = []destination{
	newOf[any], newOf[string], newOf[*string], newOf[label], newOf[[]byte], newOf[sql.RawBytes], newOf[json.RawMessage],
	newOf[bool], newOf[int16], newOf[uint64], newOf[float64], newOf[time.Time], newOf[time.Duration], newOf[**time.Time],
	newOf[sql.NullString], newOf[sql.Null[int64]], newOf[pgtype.Numeric], newOf[pgtype.Interval],
}

// From Go 1.27 on pgx scans into most of these. Whether it takes a NULL of the wrong type is up to chance.
var otherDestinations = []destination{
	newOf[[]int32], newOf[[]*string], newOf[[16]byte], newOf[map[string]any], newOf[struct{ A int }], newOf[netip.Prefix],
	newOf[pgtype.Range[int32]], newOf[pgtype.FlatArray[uint8]], newOf[pgtype.DriverBytes], newOf[complex128],
	func() (dest, result any) { return nil, nil },
	func() (dest, result any) { return (*int)(nil), nil },
	func() (dest, result any) { return 7, nil },
	func() (dest, result any) {
		var got string
		return bytesFunc(func(b []byte) error { got = string(b); return nil }), &got
	},
}

// show follows pointers, whose addresses would differ.
func show(v reflect.Value) string {
	switch kind := v.Kind(); {
	case !v.IsValid():
		return "nil"
	case kind == reflect.Pointer, kind == reflect.Interface:
		return show(v.Elem())
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Pointer:
		var all []string
		for i := range v.Len() {
			all = append(all, show(v.Index(i)))
		}
		return fmt.Sprint(all)
	}
	return fmt.Sprintf("%T %#[1]v", v.Interface())
}

// describeColumn returns a line for the column's type, and one for each destination.
func describeColumn(ctx context.Context, t *testing.T, db *sql.DB, column string, destinations []destination) (lines []string) {
	query := fmt.Sprintf("select %s from generate_series(1, %d)", column, len(destinations))
	rows, err := db.QueryContext(ctx, query)
	ok(t, err)
	defer rows.Close()
	types, err := rows.ColumnTypes()
	ok(t, err)
	c := types[0]
	lines = append(lines, fmt.Sprintln(c.Name(), c.DatabaseTypeName(), c.ScanType(),
		fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable())))
	for _, next := range destinations {
		equal(t, "another row", rows.Next(), true)
		dest, result := next()
		err := rows.Scan(dest)
		if number, is := result.(*pgtype.Numeric); is { // It has a pointer inside.
			result, _ = number.Value()
		}
		lines = append(lines, fmt.Sprintf("into %T: %s, failed: %v", dest, show(reflect.ValueOf(result)), err != nil))
	}
	ok(t, rows.Err())
	return lines
}

func TestOpenDBGivesTheSameRowsUnderWithLocal(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		db := openDB(t, p.pool)
		compare := func(columns []string, destinations []destination) {
			for _, column := range columns {
				want := describeColumn(t.Context(), t, db, column, destinations)
				for i, got := range describeColumn(asTenant(t, "a"), t, db, column, destinations) {
					equal(t, column, got, want[i])
				}
			}
		}
		compare(columnsOfManyTypes, slices.Concat(sqlDestinations, otherDestinations))
		compare(nullColumns, sqlDestinations)

		rows, err := db.QueryContext(asTenant(t, "a"), "select 1 as a, 2 as b where false")
		ok(t, err)
		names, err := rows.Columns()
		ok(t, err)
		equal(t, "the columns of no rows", strings.Join(names, " "), "a b")
		equal(t, "a row", rows.Next(), false)
		ok(t, rows.Err())
	})
}

func TestADBsTransactionRefusesOtherSettings(t *testing.T) {
	db, b := openDB(t, newLocalPipe(t, "").pool), asTenant(t, "b")
	const query = tenantSQL + " || current_setting('transaction_isolation') || current_setting('transaction_read_only')"
	for tenant, ctx := range map[string]context.Context{"a": asTenant(t, "a"), "": t.Context()} {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSnapshot, ReadOnly: true})
		ok(t, err)
		stmt, err := tx.Prepare(query)
		ok(t, err)
		for _, err := range []error{
			second(tx.ExecContext(b, query)), tx.QueryRowContext(b, query).Err(), second(tx.PrepareContext(b, query)),
			second(stmt.ExecContext(b)), stmt.QueryRowContext(b).Err(),
		} {
			mentions(t, err, notBegunWith)
		}
		var got string
		ok(t, stmt.QueryRow().Scan(&got))
		equal(t, "inside", got, tenant+"repeatable readon")
		ok(t, tx.Commit())
	}
	mentions(t, second(db.BeginTx(b, &sql.TxOptions{Isolation: sql.LevelLinearizable})), "unsupported isolation")
}

func TestSQLPoolRefusesWithLocal(t *testing.T) {
	t.Parallel()
	p, err := sqlpool.New(stdlib.GetConnector(*parse(t, postgres.DSN()).ConnConfig), sqlpool.Config{})
	ok(t, err)
	defer p.Close()
	db, ctx := p.DB(), asTenant(t, "a")
	stmt, err := db.Prepare(tenantSQL)
	ok(t, err)
	for _, err := range []error{
		second(db.ExecContext(ctx, tenantSQL)), db.QueryRowContext(ctx, tenantSQL).Err(), second(db.PrepareContext(ctx, tenantSQL)),
		second(db.BeginTx(ctx, nil)), second(stmt.ExecContext(ctx)), stmt.QueryRowContext(ctx).Err(),
	} {
		mentions(t, err, "pgxpool.WithLocal")
	}
	ok(t, db.PingContext(ctx))
	ok(t, second(stmt.Exec()))
}
