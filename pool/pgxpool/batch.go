package pgxpool

import "github.com/jackc/pgx/v5"

// A poolBatch releases its connection in Close, unless a transaction has it.
type poolBatch struct {
	pgx.BatchResults
	conn *Conn
	tx   pgx.Tx
}

func (b *poolBatch) Close() error {
	if b.tx == nil {
		defer b.conn.Release()
	}
	return b.BatchResults.Close()
}

func (b *poolBatch) Tx() pgx.Tx { return b.tx }
