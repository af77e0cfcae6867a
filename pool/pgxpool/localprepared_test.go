package pgxpool_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestAPreparedStatementHasItsCallersTypes(t *testing.T) {
	p := newPipe(t, "")
	ok(t, p.db.Exec("create table prices (n numeric); create schema rough; create table rough.prices (n real)"))
	const store, amount = "insert into prices values ($1) returning n::text", 1234567.89
	rough, plain := pgxpool.WithLocal(t.Context(), "search_path", "rough"), t.Context()
	for _, name := range []string{"store", store} {
		for _, turn := range []struct {
			ctx       context.Context
			want      string
			paramType uint32
		}{{rough, "1.2345679e+06", 700}, {plain, "1234567.89", 1700}, {rough, "1.2345679e+06", 700}} {
			ok(t, pgx.BeginFunc(turn.ctx, p.pool, func(tx pgx.Tx) error {
				description, err := tx.Prepare(turn.ctx, name, store)
				ok(t, err)
				equal(t, "the parameter's type", description.ParamOIDs[0], turn.paramType)
				equal(t, "stored", textOf(turn.ctx, t, tx, name, amount), turn.want)
				return nil
			}))
		}
	}
}

func TestANameStandsForItsStatementUnderWithLocal(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		// Only a description tells pgx that a map is meant as JSON.
		const withJSON = tenantSQL + " || ($1::json ->> 'k')"
		ctx, document, c := asTenant(t, "a"), map[string]any{"k": "!"}, acquire(t, p.pool)
		ok(t, second(c.Conn().Prepare(ctx, "select json", withJSON)))
		ok(t, second(c.Conn().Prepare(ctx, "finish", "commit")))
		if second(c.Conn().Prepare(ctx, "finish", "select 1")) == nil {
			t.Error("a name was prepared twice")
		}
		c.Release()
		for _, db := range []statementRunner{p.pool, p.Pipelined} {
			equal(t, "by name", textOf(ctx, t, db, "select json", document), "a!")
			if p.pool.Config().ConnConfig.DefaultQueryExecMode != pgx.QueryExecModeSimpleProtocol { // There a batch knows no names.
				ok(t, db.SendBatch(ctx, batchOfOne("select json", document)).Close())
			}
			for _, call := range everyCall(ctx, db, "finish") {
				mentions(t, call(), "controls the transaction")
			}
		}

		for _, preparer := range []context.Context{asTenant(t, "b"), t.Context()} {
			stmt, err := openDB(t, p.pool).PrepareContext(preparer, withJSON+" -- for a Stmt")
			ok(t, err)
			var got string
			ok(t, stmt.QueryRowContext(ctx, document).Scan(&got))
			equal(t, "from a Stmt", got, "a!")
			ok(t, second(stmt.ExecContext(ctx, document)))
			ok(t, stmt.QueryRow(document).Scan(&got))
			equal(t, "from a Stmt, with no settings", got, "!")
		}

		conn, err := openDB(t, p.pool).Conn(ctx)
		ok(t, err)
		defer conn.Close()
		stmt, err := conn.PrepareContext(ctx, withJSON+" -- for a Conn")
		ok(t, err)
		ok(t, second(stmt.Exec(document)))
	})
}
