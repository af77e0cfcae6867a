package pgxpool

import "github.com/jackc/pgx/v5"

// A poolBatch releases its connection in Close, unless a transaction has it.
type poolBatch struct {
	pgx.BatchResults
	conn *Conn
	tx   pgx.Tx

	closed bool
	err    error // that of the first Close
}

func (b *poolBatch) Close() error {
	// pgx's own Close would touch the connection's caches again, after they have gone to the next borrower.
	if b.closed {
		return b.err
	}
	if b.tx == nil {
		b.closed = true
		defer b.conn.Release()
	}
	b.err = b.BatchResults.Close()
	return b.err
}

func (b *poolBatch) Tx() pgx.Tx { return b.tx }
