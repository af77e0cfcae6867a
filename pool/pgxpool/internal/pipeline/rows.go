package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

var errRowsClosed = errors.New("rows is closed")

// rows read a finished call. The call is reused once they are closed, but they are not,
// so a handle that is kept too long never shows another caller's result.
type rows struct {
	pgx.Rows // It is nil, and only keeps this compiling if pgx adds a method.

	call    *Call // nil once they are closed
	fields  []pgconn.FieldDescription
	types   *typeSet
	scanner *scanner
	exposed *pgtype.Map
	tag     pgconn.CommandTag
	err     error
}

// Rows ends a finished call of Query. As in pgx, the server's error for a statement that
// was sent shows only when its rows are closed.
func (c *Call) Rows() (pgx.Rows, error) {
	r := c.rows()
	return r, r.err
}

// Row ends a finished call of QueryRow.
func (c *Call) Row() pgx.Row { return (*row)(c.rows()) }

func (c *Call) rows() *rows {
	r := &rows{call: c, types: c.result.types}
	if c.result.described {
		r.fields = c.result.fields
	}
	if c.Outcome == Refused {
		r.Close()
	}
	return r
}

func (r *rows) Close() {
	c := r.call
	if c == nil {
		return
	}
	r.call, r.tag, r.err = nil, c.result.tag, cmp.Or(r.err, c.result.err)
	if r.scanner != nil {
		r.types.putScanner(r.scanner)
		r.scanner = nil
	}
	c.End(r.tag, r.err)
}

func (r *rows) Err() error                                   { return r.err }
func (r *rows) CommandTag() pgconn.CommandTag                { return r.tag }
func (r *rows) FieldDescriptions() []pgconn.FieldDescription { return r.fields }

// Conn returns nil: the connection has gone back to the pool.
func (r *rows) Conn() *pgx.Conn { return nil }

// TypeMap returns a map that the caller may keep.
func (r *rows) TypeMap() *pgtype.Map {
	if r.types == nil {
		return nil
	}
	if r.exposed == nil {
		r.exposed = r.types.takeScanner().Map
	}
	return r.exposed
}

func (r *rows) Next() bool {
	if r.call != nil && r.call.result.next() {
		return true
	}
	r.Close()
	return false
}

func (r *rows) RawValues() [][]byte {
	if r.call == nil {
		return nil
	}
	return r.call.result.values
}

// closeAfter is deferred: an error or a panic in a scanner closes the rows, as on the pool.
func (r *rows) closeAfter(returned *bool, err *error) {
	if !*returned || *err != nil {
		r.err = cmp.Or(r.err, *err)
		r.Close()
	}
}

func (r *rows) Scan(dest ...any) (err error) {
	returned := false
	defer r.closeAfter(&returned, &err)
	err = r.scan(dest)
	returned = true
	return err
}

func (r *rows) scan(dest []any) error {
	values := r.RawValues()
	if len(dest) == 1 && len(values) == len(r.fields) {
		if whole, ok := dest[0].(pgx.RowScanner); ok {
			return whole.ScanRow(r)
		}
	}
	if len(values) != len(r.fields) || len(values) != len(dest) || len(dest) == 0 {
		return pgx.ScanRow(nil, r.fields, values, dest...) // It only reports the mismatch.
	}
	s := r.ownScanner()
	for i, to := range dest {
		if to == nil {
			continue
		}
		plan, field := &s.plans[i], &r.fields[i]
		if target := reflect.TypeOf(to); plan.target != target {
			*plan = columnPlan{s.PlanScan(field.DataTypeOID, field.Format, to), target}
		}
		if err := plan.Scan(values[i], to); err != nil {
			return pgx.ScanArgError{ColumnIndex: i, FieldName: field.Name, Err: err}
		}
	}
	return nil
}

func (r *rows) ownScanner() *scanner {
	if r.scanner == nil {
		r.scanner = r.types.takeScanner()
		r.scanner.plans = slices.Grow(r.scanner.plans[:0], len(r.fields))[:len(r.fields)]
	}
	return r.scanner
}

func (r *rows) Values() (values []any, err error) {
	if r.call == nil {
		return nil, errRowsClosed
	}
	returned := false
	defer r.closeAfter(&returned, &err)
	values, err = r.decode(r.RawValues())
	returned = true
	return values, err
}

func (r *rows) decode(raw [][]byte) ([]any, error) {
	if len(raw) != len(r.fields) {
		return nil, pgx.ScanRow(nil, r.fields, raw)
	}
	m, values := r.ownScanner().Map, make([]any, len(raw))
	for i, field := range r.fields {
		var err error
		switch t, known := m.TypeForOID(field.DataTypeOID); {
		case raw[i] == nil:
		case known:
			values[i], err = t.Codec.DecodeValue(m, field.DataTypeOID, field.Format, raw[i])
		case field.Format == pgx.TextFormatCode:
			values[i] = string(raw[i])
		default:
			values[i] = bytes.Clone(raw[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

type row rows

func (r *row) Scan(dest ...any) error { return scanFirst((*rows)(r), dest) }

// scanFirst is the Scan of a [pgx.Row].
func scanFirst(rows pgx.Rows, dest []any) error {
	defer rows.Close()
	if err := rows.Err(); err != nil {
		return err
	}
	for _, to := range dest {
		if _, ok := to.(*pgtype.DriverBytes); ok { // it would point into a buffer that is about to be reused
			return errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")
		}
	}
	if !rows.Next() {
		return cmp.Or(rows.Err(), pgx.ErrNoRows)
	}
	_ = rows.Scan(dest...) // Err repeats it.
	rows.Close()
	return rows.Err()
}
