package pgxpool

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// A guardedTx runs a transaction's statements under the settings of its Begin, and refuses those that ask
// for others. A transaction without settings needs it too: pgx would ignore a statement's.
type guardedTx struct {
	pgx.Tx
	local    *pipeline.Local // nil if it has no settings
	isNested bool
	ended    bool
}

// guard wraps a transaction that has no settings.
func (s *session) guard(tx pgx.Tx) pgx.Tx {
	guarded := s.txs.next()
	guarded.Tx = tx
	return guarded
}

func (t *guardedTx) runner(ctx context.Context) runner {
	if t.ended || t.local != nil && !t.local.IsOpen() {
		return refusal{pgx.ErrTxClosed}
	}
	if err := checkInTx(ctx, t.local); err != nil {
		return refusal{err}
	}
	if t.local != nil {
		return t.local
	}
	return t.Tx
}

func (t *guardedTx) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	return t.runner(ctx).Exec(ctx, sql, arguments...)
}

func (t *guardedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return t.runner(ctx).Query(ctx, sql, args...)
}

func (t *guardedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return t.runner(ctx).QueryRow(ctx, sql, args...)
}

func (t *guardedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return t.runner(ctx).SendBatch(ctx, b)
}

func (t *guardedTx) CopyFrom(ctx context.Context, tableName pgx.Identifier, columnNames []string, rowSrc pgx.CopyFromSource) (int64, error) {
	return t.runner(ctx).CopyFrom(ctx, tableName, columnNames, rowSrc)
}

// Prepare keeps a statement from pgx if the settings may decide its types: the connection's next holder would get those.
func (t *guardedTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if r, isRefused := t.runner(ctx).(refusal); isRefused {
		return nil, r.err
	}
	if t.local != nil && t.local.Settings().Scope() != local.CustomScope {
		return t.local.Prepare(ctx, name, sql)
	}
	return t.Tx.Prepare(ctx, name, sql)
}

func (t *guardedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := checkInTx(ctx, t.local); err != nil {
		return nil, err
	}
	nested, err := t.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &guardedTx{Tx: nested, local: t.local, isNested: true}, nil
}

func (t *guardedTx) Commit(ctx context.Context) error {
	defer t.end()
	return t.Tx.Commit(ctx)
}

func (t *guardedTx) Rollback(ctx context.Context) error {
	defer t.end()
	return t.Tx.Rollback(ctx)
}

// end follows pgx, which calls a transaction closed however its end went.
func (t *guardedTx) end() {
	if !t.ended && !t.isNested && t.local != nil {
		t.local.Ended()
	}
	t.ended = true
}

// A guardedBatch is the results of a batch that has begun a transaction.
type guardedBatch struct {
	pgx.BatchResults
	tx pgx.Tx
}

func (b guardedBatch) Tx() pgx.Tx { return b.tx }
