package pgxpool_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const notBegunWith = "its transaction did not begin with"

// refusesAll wants every call under ctx to fail for its settings, and to send nothing.
func (p *pipe) refusesAll(ctx context.Context, db statementRunner) {
	p.t.Helper()
	calls := everyCall(ctx, db, tenantSQL)
	calls["CopyFrom"] = func() error {
		return second(db.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromRows(nil)))
	}
	if tx, isTx := db.(pgx.Tx); isTx {
		calls["Begin"] = func() error { return second(tx.Begin(ctx)) }
		calls["Prepare"] = func() error { return second(tx.Prepare(ctx, "name", tenantSQL)) }
	}
	for name, call := range calls {
		equal(p.t, name+" writes", p.writesOf(func() { mentions(p.t, call(), notBegunWith) }), 0)
	}
}

func TestATransactionRefusesOtherSettings(t *testing.T) {
	p := newLocalPipe(t, "")
	a, plain := asTenant(t, "a"), t.Context()
	for _, begin := range []func(context.Context) (pgx.Tx, error){p.pool.Begin, p.Begin} {
		for want, ctx := range map[string]context.Context{"a": pgxpool.WithLocal(a, "app.user", "u"), "": plain} {
			tx, err := begin(ctx)
			ok(t, err)
			p.refusesAll(asTenant(t, "b"), tx) // Pipelined has not sent BEGIN yet.
			nested, err := tx.Begin(plain)
			ok(t, err)
			for _, tx := range []pgx.Tx{tx, nested} {
				p.refusesAll(asTenant(t, "b"), tx)
				p.refusesAll(pgxpool.WithLocal(ctx, "app.more", ""), tx)
				equal(t, "with no settings", textOf(plain, t, tx, tenantSQL), want)
				if want != "" {
					equal(t, "with some of them", textOf(asTenant(t, "a"), t, tx, tenantSQL), want)
				}
			}
			ok(t, tx.Commit(plain))
			is(t, second(tx.Exec(ctx, tenantSQL)), pgx.ErrTxClosed)
			is(t, second(nested.Exec(ctx, tenantSQL)), pgx.ErrTxClosed)
		}
	}

	var begins pgx.Batch
	begins.BeginTx(pgx.TxOptions{})
	results := p.SendBatch(plain, &begins)
	ok(t, results.Close())
	p.refusesAll(a, results.Tx())
	ok(t, results.Tx().Commit(plain))
}

func TestAConnFollowsItsTransaction(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		a, b, plain, c := asTenant(t, "a"), asTenant(t, "b"), t.Context(), acquire(t, p.pool)
		ok(t, second(c.Exec(plain, "begin")))
		p.refusesAll(a, c)
		mentions(t, second(c.Begin(a)), notBegunWith)
		ok(t, second(c.Exec(plain, "commit")))

		tx, err := c.BeginTx(a, pgx.TxOptions{IsoLevel: pgx.Serializable})
		ok(t, err)
		p.refusesAll(b, c)
		mentions(t, second(c.Begin(a)), "on a connection that is in one")
		mentions(t, second(c.Exec(plain, "commit")), "controls the transaction")
		equal(t, "inside", textOf(plain, t, c, tenantSQL+" || current_setting('transaction_isolation')"), "aserializable")
		ok(t, second(tx.Conn().Exec(plain, "commit")))
		mentions(t, second(tx.Exec(a, tenantSQL)), "ended on the bare connection")
		ok(t, tx.Rollback(a))

		rows, err := c.Query(b, tenantSQL+" from generate_series(1, 2)")
		ok(t, err)
		for _, ctx := range []context.Context{a, b, plain} {
			if second(c.Exec(ctx, "insert into t values (1)")) == nil {
				t.Error("a statement ran while rows were open")
			}
		}
		rows.Close()
		ok(t, rows.Err())
		equal(t, "afterwards", textOf(plain, t, c, tenantSQL), "")
		equal(t, "on the bare connection", textOf(a, t, c.Conn(), tenantSQL), "")
	})
}

func TestASavepointSavesAFailedTransactionUnderWithLocal(t *testing.T) {
	inModes(t, func(t *testing.T, p *pipe) {
		ctx := asTenant(t, "a")
		ok(t, pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error {
			ok(t, second(tx.Exec(ctx, "savepoint s")))
			equal(t, "error", sqlState(second(tx.Exec(ctx, "select 1 / 0"))), "22012")
			ok(t, tx.SendBatch(ctx, batchOfOne("rollback to s")).Close()) // It is the first that the connection prepares.
			equal(t, "tenant", textOf(ctx, t, tx, tenantSQL), "a")
			return nil
		}))
	})
}
