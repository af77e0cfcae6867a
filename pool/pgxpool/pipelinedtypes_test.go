package pgxpool_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A countingCodec writes to itself, as a codec may that belongs to one connection.
type countingCodec struct {
	pgtype.TextCodec
	plans int
}

func (c *countingCodec) PlanScan(m *pgtype.Map, oid uint32, format int16, target any) pgtype.ScanPlan {
	c.plans++
	return c.TextCodec.PlanScan(m, oid, format, target)
}

// The race detector is half of this test: callers scan while the connection serves others.
func TestPipelinedScansRegisteredTypesSafely(t *testing.T) {
	p := newPipe(t, "")
	p.echo(0)() // the types come later than the first use
	ok(t, p.db.Exec("create type mood as enum ('0', '1', '2'); create type pair as (m mood, n int)"))
	ok(t, p.pool.AcquireFunc(t.Context(), func(c *pgxpool.Conn) error {
		types, err := c.Conn().LoadTypes(t.Context(), []string{"mood", "_mood", "pair"})
		c.Conn().TypeMap().RegisterTypes(append(types, &pgtype.Type{Name: "varchar", OID: pgtype.VarcharOID, Codec: new(countingCodec)}))
		return err
	}))
	type pair struct {
		M string
		N int
	}
	var callers sync.WaitGroup
	for i := range 12 {
		queryRow := []func(context.Context, string, ...any) pgx.Row{p.QueryRow, p.QueryRow, p.pool.QueryRow}[i%3]
		callers.Go(func() {
			for n := range 30 {
				var (
					sent       = pair{fmt.Sprint(n % 3), i}
					got        pair
					moods      []string
					mood, text string
				)
				ok(t, queryRow(t.Context(), "select $1::pair, array[($1).m], ($1).m", sent).Scan(&got, &moods, &mood))
				ok(t, queryRow(t.Context(), "select $1::text::varchar", sent.M).Scan(&text))
				ok(t, queryRow(t.Context(), "select $1::mood", sent.M).Scan(&mood))
				equal(t, "values", fmt.Sprint(got, moods, mood, text), fmt.Sprint(sent, []string{sent.M}, sent.M, sent.M))
			}
		})
	}
	callers.Wait()
	equal(t, "any shared", p.pool.Stats().SharedStatements > 0, true)
}

// Only the connection's own map knows what RegisterDefaultPgType has done, and the types inside a record.
func TestPipelinedScansUnregisteredColumnsAsThePoolDoes(t *testing.T) {
	type moods []string
	p := newPipe(t, "", func(c *pgxpool.Config) {
		c.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
			conn.TypeMap().RegisterDefaultPgType(new(moods), "_text")
			return nil
		}
	})
	ok(t, p.db.Exec("create type mood as enum ('sad', 'glad')"))
	scan := func() {
		var (
			got    moods
			record any
		)
		ok(t, p.QueryRow(t.Context(), "select '{sad,glad}'::mood[], row(1, 'a'::text)").Scan(&got, &record))
		equal(t, "values", fmt.Sprint(got, record), "[sad glad] [1 a]")
	}
	p.together(scan, scan, scan)
	equal(t, "shared", p.pool.Stats().SharedStatements, 3)
	eventually(t, "the connection is back", func() bool { return p.pool.Stats().IdleConnections == 1 })
}

func TestPipelinedRowsGiveOutTheMapThatHasTheirCodec(t *testing.T) {
	codec := new(countingCodec)
	p := newPipe(t, "", func(c *pgxpool.Config) {
		c.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
			conn.TypeMap().RegisterType(&pgtype.Type{Name: "varchar", OID: pgtype.VarcharOID, Codec: codec})
			return nil
		}
	})
	query := func() {
		rows, _ := p.Query(t.Context(), "select 'a'::varchar")
		defer rows.Close()
		equal(t, "a row", rows.Next(), true)
		var got any
		ok(t, pgx.ScanRow(rows.TypeMap(), rows.FieldDescriptions(), rows.RawValues(), &got))
		equal(t, "the values", fmt.Sprint(rows.Values()), fmt.Sprintf("[%v] <nil>", got))
	}
	p.together(query, query, query)
	equal(t, "shared", p.pool.Stats().SharedStatements, 3)
	equal(t, "the codec was asked by each", codec.plans >= 3, true)
	p.together(query, query)
	equal(t, "alone afterwards, since they hold each other up", p.pool.Stats().LoneStatements, 2)
}

// A statement keeps the types of its parameters, so the old one rounds each new value to one that is taken.
func TestPipelinedStatementIsPreparedAnewAfterAnyError(t *testing.T) {
	for _, mode := range []string{"cache_statement", "cache_describe"} {
		t.Run(mode, func(t *testing.T) {
			p, ctx := newPipe(t, "default_query_exec_mode="+mode), t.Context()
			for name, exec := range map[string]func(sql string, n float64) error{
				"pool":   func(sql string, n float64) error { return second(p.pool.Exec(ctx, sql, n)) },
				"shared": func(sql string, n float64) error { return second(p.Exec(ctx, sql, n)) },
				"first": func(sql string, n float64) error {
					return pgx.BeginFunc(ctx, p, func(tx pgx.Tx) error { return second(tx.Exec(ctx, sql, n)) })
				},
			} {
				ok(t, p.db.Exec("create table "+name+" (n real unique)"))
				insert := "insert into " + name + " values ($1)"
				ok(t, exec(insert, 1<<24))
				ok(t, p.db.Exec("alter table "+name+" alter n type double precision"))
				equal(t, name+", with the old type", sqlState(exec(insert, 1<<24+1)), "23505")
				equal(t, name+", at the next try", exec(insert, 1<<24+1), nil)
			}
		})
	}
}
