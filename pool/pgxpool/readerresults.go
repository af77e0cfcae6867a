package pgxpool

import (
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A reader must see whether a host has failed a read before its caller sees anything.

// begunRows have been moved to their first row, or to their end.
type begunRows struct {
	pgx.Rows
	atFirst bool // the caller has yet to move to that row
	// fields are a copy: rows that are empty have given up their connection, where pgx keeps them.
	fields []pgconn.FieldDescription
}

func (r *begunRows) begin() error {
	r.fields = slices.Clone(r.Rows.FieldDescriptions())
	if r.atFirst = r.Rows.Next(); r.atFirst {
		return nil
	}
	return r.Err()
}

func (r *begunRows) FieldDescriptions() []pgconn.FieldDescription { return r.fields }

func (r *begunRows) Next() bool {
	if r.atFirst {
		r.atFirst = false
		return true
	}
	return r.Rows.Next()
}

func (r *begunRows) Close() {
	r.atFirst = false
	r.Rows.Close()
}

// sentBatch is the results of a batch that has reached a connection under settings.
type sentBatch interface {
	Failure() error
	Discard()
}

// discardIfHostFailed closes results whose host is known to have failed them, with no callback
// run, and returns that error. Other errors stay in the results.
func discardIfHostFailed(results pgx.BatchResults) error {
	inner := results
	if b, ok := inner.(*poolBatch); ok {
		inner = b.BatchResults
	}
	if b, ok := inner.(*cancelBatch); ok {
		inner = b.BatchResults
	}
	sent, isSent := inner.(sentBatch)
	if !isSent { // It is empty, or failed before that.
		return results.Close()
	}
	if !isHostsFault(sent.Failure()) {
		return nil
	}
	sent.Discard()
	return results.Close()
}
