package pgxpool_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func (p *pipe) begin(options pgx.TxOptions) pgx.Tx {
	p.t.Helper()
	tx, err := p.BeginTx(p.t.Context(), options)
	ok(p.t, err)
	p.t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

func TestPipelinedBeginGoesWithTheFirstStatement(t *testing.T) {
	for _, settings := range []string{"", "pool_keep_on_cancel=on", "default_query_exec_mode=exec"} {
		t.Run(settings, func(t *testing.T) {
			p, ctx := newPipe(t, settings), t.Context()
			const isolation = "select current_setting('transaction_isolation')"
			ok(t, p.QueryRow(ctx, isolation).Scan(nil))
			before := p.writes.Load()

			empty := p.begin(pgx.TxOptions{})
			ok(t, empty.Commit(ctx))
			is(t, empty.Rollback(ctx), pgx.ErrTxClosed)
			_, err := empty.Exec(ctx, "insert into t values (1)")
			is(t, err, pgx.ErrTxClosed)
			objects := empty.LargeObjects()
			_, err = objects.Create(ctx, 0)
			is(t, err, pgx.ErrTxClosed)
			ok(t, p.begin(pgx.TxOptions{}).Rollback(ctx))
			equal(t, "writes of empty transactions", p.writes.Load()-before, 0)

			tx := p.begin(pgx.TxOptions{IsoLevel: pgx.Serializable})
			var level string
			ok(t, tx.QueryRow(ctx, isolation).Scan(&level))
			ok(t, tx.Commit(ctx))
			equal(t, "isolation", level, "serializable")
			equal(t, "writes", p.writes.Load()-before, 2)
			equal(t, "dials", p.dials.Load(), 1)
		})
	}
}

func TestPipelinedTransactionHoldsWhateverComesFirst(t *testing.T) {
	p, ctx := newPipe(t, ""), t.Context()
	const write = "insert into t values (1)"
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for name, first := range map[string]func(pgx.Tx){
		"Exec":     func(tx pgx.Tx) { _, _ = tx.Exec(ctx, write) },
		"QueryRow": func(tx pgx.Tx) { _ = tx.QueryRow(ctx, write+" returning n").Scan(nil) },
		"Conn":     func(tx pgx.Tx) { _, _ = tx.Conn().Exec(ctx, write) },
		"CopyFrom": func(tx pgx.Tx) {
			_, _ = tx.CopyFrom(ctx, pgx.Identifier{"t"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}}))
		},
		"SendBatch": func(tx pgx.Tx) {
			_ = tx.SendBatch(ctx, &pgx.Batch{QueuedQueries: []*pgx.QueuedQuery{{SQL: write}}}).Close()
		},
		"Begin": func(tx pgx.Tx) {
			_ = pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { _, err := tx.Exec(ctx, write); return err })
		},
		"LargeObjects": func(tx pgx.Tx) {
			objects := tx.LargeObjects()
			_, _ = objects.Create(ctx, 0)
		},
		"a call that was not sent": func(tx pgx.Tx) {
			_, _ = tx.Exec(ended, write)
			_, _ = tx.Exec(ctx, write)
		},
	} {
		const written = "(select from t union all select from pg_largeobject_metadata) x"
		for range 2 { // The second time the statement is prepared.
			tx := p.begin(pgx.TxOptions{})
			first(tx)
			var inside int
			ok(t, tx.QueryRow(ctx, "select count(*) from "+written).Scan(&inside))
			ok(t, tx.Rollback(ctx))
			equal(t, name+": inside", inside, 1)
			equal(t, name+": after the rollback", p.count(written), 0)
		}
	}
}

func TestPipelinedTransactionIsAbortedByItsFirstFailure(t *testing.T) {
	p, ctx := newPipe(t, ""), t.Context()
	for _, sql := range []string{"select nonsense($1)", "select 1 / $1"} {
		p.exec(ctx, new(error), sql, 1)()
		tx := p.begin(pgx.TxOptions{})
		_, _ = tx.Exec(ctx, sql, 0)
		_, err := tx.Exec(ctx, "insert into t values (1)")
		equal(t, "after "+sql, sqlState(err), "25P02")
		is(t, tx.Commit(ctx), pgx.ErrTxCommitRollback)
	}

	for _, first := range []func(pgx.Tx){func(pgx.Tx) {}, func(tx pgx.Tx) { _, _ = tx.Conn().Exec(ctx, "insert into t values (1)") }} {
		tx := p.begin(pgx.TxOptions{IsoLevel: "nonsense"})
		first(tx)
		for range 2 {
			_, err := tx.Exec(ctx, "insert into t values (1)")
			equal(t, "after a failed BEGIN", sqlState(err), "42601")
		}
		equal(t, "its commit", sqlState(tx.Commit(ctx)), "42601")
	}
	equal(t, "rows", p.count("t"), 0)
}

// The pool closes a busy connection in the background, while the caller still has the rows.
func TestPipelinedCommitWithOpenRowsClosesTheConnection(t *testing.T) {
	p, ctx := newPipe(t, "default_query_exec_mode=exec"), t.Context()
	tx := p.begin(pgx.TxOptions{})
	rows, err := tx.Query(ctx, "insert into t select generate_series(1, 10000) returning n")
	ok(t, err)
	mentions(t, tx.Commit(ctx), "conn busy")
	rows.Close()
	is(t, rows.Err(), pgconn.ErrConnClosed)
	equal(t, "rows", p.count("t"), 0)
}
