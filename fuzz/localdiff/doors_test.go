package localdiff_test

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
)

// A visit takes one step on what a door leads to.
type visit func(context.Context, querier) error

// A door is one way to the pool. ctx has the caller's settings.
type door struct {
	name     string
	enter    func(ctx context.Context, r *run, v visit) error
	isSQL    bool
	prepares bool
}

var (
	poolTx = door{name: "Pool.Begin", enter: func(ctx context.Context, r *run, v visit) error {
		return transact(ctx, r.ours, func(tx pgx.Tx) error { return v(ctx, viaPgx{tx}) })
	}}
	pipelined = door{name: "Pipelined", enter: func(ctx context.Context, r *run, v visit) error {
		return v(ctx, viaPgx{r.ours.Pipelined()})
	}}
)

// Some visit a transaction with the run's context, which has no settings: those of its Begin must hold.
var pgxDoors = []door{
	poolTx,
	pipelined,
	{name: "Pool", enter: func(ctx context.Context, r *run, v visit) error { return v(ctx, viaPgx{r.ours}) }},
	{name: "Conn", enter: func(ctx context.Context, r *run, v visit) error {
		c, err := r.ours.Acquire(acme.on(r.ctx)) // The settings of Acquire count for nothing.
		if err != nil {
			return err
		}
		defer c.Release()
		return v(ctx, viaPgx{c})
	}},
	{name: "Conn in its transaction", enter: func(ctx context.Context, r *run, v visit) error {
		c, err := r.ours.Acquire(r.ctx)
		if err != nil {
			return err
		}
		defer c.Release()
		return transact(ctx, c, func(pgx.Tx) error { return v(r.ctx, viaPgx{c}) })
	}},
	{name: "nested", enter: func(ctx context.Context, r *run, v visit) error {
		return transact(ctx, r.ours, func(tx pgx.Tx) error {
			// Going back to a savepoint must not undo the settings.
			undone, err := tx.Begin(ctx)
			if err == nil {
				err = undone.Rollback(ctx)
			}
			if err != nil {
				return err
			}
			return transact(r.ctx, tx, func(nested pgx.Tx) error { return v(r.ctx, viaPgx{nested}) })
		})
	}},
	{name: "Pipelined.Begin", enter: func(ctx context.Context, r *run, v visit) error {
		return transact(ctx, r.ours.Pipelined(), func(tx pgx.Tx) error { return v(r.ctx, viaPgx{tx}) })
	}},
}

var doors = append([]door{
	{name: "DB", isSQL: true, enter: func(ctx context.Context, r *run, v visit) error { return v(ctx, viaSQL{r.db, false}) }},
	{name: "DB.Prepare", isSQL: true, prepares: true, enter: func(ctx context.Context, r *run, v visit) error {
		return v(ctx, viaSQL{r.db, true})
	}},
	{name: "sql.Conn", isSQL: true, enter: func(ctx context.Context, r *run, v visit) error {
		c, err := r.db.Conn(r.ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		return v(ctx, viaSQL{c, false})
	}},
	{name: "sql.Tx", isSQL: true, enter: sqlTx(false)},
	{name: "sql.Tx.Prepare", isSQL: true, prepares: true, enter: sqlTx(true)},
}, pgxDoors...)

func sqlTx(prepares bool) func(context.Context, *run, visit) error {
	return func(ctx context.Context, r *run, v visit) error {
		tx, err := r.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := v(r.ctx, viaSQL{tx, prepares}); err != nil {
			return err
		}
		return tx.Commit()
	}
}

// reference is the door to the other database.
func reference(who identity) door {
	return door{enter: func(_ context.Context, r *run, v visit) error {
		return transact(r.ctx, r.theirs, func(tx pgx.Tx) error {
			for _, s := range who.settings {
				if _, err := tx.Exec(r.ctx, "select set_config($1, $2, true) is null", pgx.QueryExecModeExec, s[0], s[1]); err != nil {
					return err
				}
			}
			return v(r.ctx, viaPgx{tx})
		})
	}}
}

type beginner interface {
	Begin(context.Context) (pgx.Tx, error)
}

// transact returns the first error. pgx.BeginFunc can put that of its rollback in its place.
func transact(ctx context.Context, db beginner, do func(pgx.Tx) error) error {
	tx, err := db.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback(ctx) }()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}
