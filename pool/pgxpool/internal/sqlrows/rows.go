// Package sqlrows shows any pgx.Rows to database/sql, with the values and the column types that pgx's own
// driver gives. That driver can do so only for a query that it has sent itself.
// TestOpenDBGivesTheSameRowsUnderWithLocal compares the two.
package sqlrows

import (
	"cmp"
	"database/sql/driver"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

type rows struct {
	source   pgx.Rows
	types    *pgtype.Map
	fields   []pgconn.FieldDescription
	names    []string
	decoders []decoder // Each is nil until it is needed.
	atFirst  bool      // New has moved to a row that is yet to be read
}

// New takes the rows of a query that had [Formats] as an option. It reads the first, to return the query's error.
func New(source pgx.Rows, types *pgtype.Map) (driver.Rows, error) {
	r := &rows{source: source, types: types, fields: source.FieldDescriptions(), atFirst: source.Next()}
	if err := source.Err(); err != nil {
		source.Close()
		return nil, err
	}
	r.names, r.decoders = make([]string, len(r.fields)), make([]decoder, len(r.fields))
	for i := range r.fields {
		r.names[i] = r.fields[i].Name
	}
	return r, nil
}

func (r *rows) Columns() []string { return r.names }

func (r *rows) Close() error {
	r.source.Close()
	return r.source.Err()
}

func (r *rows) NextRow() error {
	more := r.atFirst || r.source.Next()
	r.atFirst = false
	if !more {
		return cmp.Or(r.source.Err(), io.EOF)
	}
	return nil
}

func (r *rows) Next(dest []driver.Value) (err error) {
	if err := r.NextRow(); err != nil {
		return err
	}
	for i := range dest {
		if dest[i], err = r.value(i); err != nil {
			return fmt.Errorf("convert field %d failed: %w", i, err)
		}
	}
	return nil
}

func (r *rows) value(i int) (driver.Value, error) {
	raw := r.source.RawValues()[i]
	if raw == nil {
		return nil, nil
	}
	if r.decoders[i] == nil {
		r.decoders[i] = kindOf(r.fields[i].DataTypeOID).plan(r.types, &r.fields[i])
	}
	return r.decoders[i](raw)
}
