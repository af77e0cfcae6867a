package pgxpool

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// transaction lets Tx embed the interface without exporting a field.
type transaction = pgx.Tx

// A Tx is a [pgx.Tx] that holds one of the pool's connections until it ends.
type Tx struct {
	transaction
	conn *Conn
}

// Commit commits the transaction and releases the connection. Once the
// transaction has ended it returns [pgx.ErrTxClosed].
func (tx *Tx) Commit(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.transaction.Commit(ctx)
}

// Rollback rolls the transaction back and releases the connection. Once the
// transaction has ended it returns [pgx.ErrTxClosed], so it is safe to defer.
func (tx *Tx) Rollback(ctx context.Context) error {
	defer tx.conn.Release()
	return tx.transaction.Rollback(ctx)
}
