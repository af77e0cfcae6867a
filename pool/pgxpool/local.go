package pgxpool

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// WithLocal returns a context whose statements run with a PostgreSQL setting, such as the tenant that
// row-level security reads. Call it again for more settings. The last value of a name counts.
//
// The setting is made by set_config(name, value, true) in the statement's own transaction, and never on the
// session. A transaction takes the settings of its Begin, and refuses a statement that asks for others. Where a
// setting cannot be applied the call fails, as it does for text that could end the transaction.
//
// It holds on [Pool], [Conn], [Pipelined] and [Pool.OpenDB]. A bare [*pgx.Conn] does not look at it.
// docs/tenants.md has the details.
func WithLocal(ctx context.Context, name, value string) context.Context {
	return local.With(ctx, name, value)
}

var errBeginInTx = errors.New("pgxpool: WithLocal's settings cannot begin a transaction on a connection that is in one")

// A runner runs statements. It is pgx's connection or transaction, a *pipeline.Local, or a refusal.
type runner interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
	CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error)
}

// A lastLocal is the latest Local of a session. It counts only for the loan that made it.
type lastLocal struct {
	*pipeline.Local
	loan *Conn
}

// runner returns what must run a statement of the given context.
func (c *Conn) runner(ctx context.Context) runner {
	switch l, err := c.local(ctx); {
	case err != nil:
		return refusal{err}
	case l != nil:
		return l
	}
	return c.session.conn
}

// local returns the Local that must run a statement, or nil if no settings apply to it.
func (c *Conn) local(ctx context.Context) (*pipeline.Local, error) {
	s := c.session
	if c.isInLocal() {
		return s.local.Local, checkInTx(ctx, s.local.Local)
	}
	settings := local.From(ctx)
	if settings == nil {
		return nil, nil
	}
	if s.pg.TxStatus() != 'I' {
		return nil, checkInTx(ctx, nil)
	}
	s.local = lastLocal{s.pipelineConn().Under(settings), c}
	return s.local.Local, nil
}

func (c *Conn) isInLocal() bool { return c.session.local.loan == c && c.session.local.IsOpen() }

func (c *Conn) hasSettings(ctx context.Context) bool { return c.isInLocal() || local.From(ctx) != nil }

// checkInTx refuses a context with a setting that its transaction lacks. tx is nil for one that has none.
func checkInTx(ctx context.Context, tx *pipeline.Local) error {
	if name, lacks := tx.Settings().Lacks(local.From(ctx)); lacks {
		return fmt.Errorf("pgxpool: the statement asks WithLocal for a value of %q that its transaction did not begin with", name)
	}
	return nil
}

// beginLocal starts a transaction under the settings of l.
func (c *Conn) beginLocal(ctx context.Context, l *pipeline.Local, options pgx.TxOptions) (pgx.Tx, error) {
	if l.IsOpen() {
		return nil, errBeginInTx
	}
	tx, begin := c.session.pipelineConn().UnsentTx(options)
	if err := l.Begin(ctx, ctx, begin); err != nil {
		return nil, err
	}
	return &guardedTx{Tx: tx, local: l}, nil
}

// A refusal fails every statement before it is sent.
type refusal struct{ err error }

func (r refusal) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return pgconn.CommandTag{}, r.err
}

func (r refusal) Query(context.Context, string, ...any) (pgx.Rows, error) {
	return failedRows{err: r.err}, r.err
}

func (r refusal) QueryRow(context.Context, string, ...any) pgx.Row { return failedRow(r) }

func (r refusal) SendBatch(_ context.Context, b *pgx.Batch) pgx.BatchResults {
	return pgx.FailedBatchResults(b, r.err)
}

func (r refusal) CopyFrom(context.Context, pgx.Identifier, []string, pgx.CopyFromSource) (int64, error) {
	return 0, r.err
}
