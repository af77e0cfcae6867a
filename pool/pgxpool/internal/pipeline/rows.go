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

// rows read one statement of a finished call. The call is reused once it has ended, but they
// are not, so a handle that is kept too long never shows another caller's result.
type rows struct {
	pgx.Rows // It is nil, and only keeps this compiling if pgx adds a method.

	call      *Call // nil once they are closed
	statement *statement
	batch     *batchResults // nil unless they are a part of one
	conn      *pgx.Conn
	fields    []pgconn.FieldDescription
	values    [][]byte
	plans     []columnPlan
	types     *pgtype.Map // nil until it is needed
	locked    *Conn       // the connection whose type map they keep until they are closed
	scanning  bool        // they have locked a shared connection's type map
	tag       pgconn.CommandTag
	err       error
}

// Rows ends a finished call of Query. As in pgx, the server's error for a statement that
// was sent shows only when its rows are closed.
func (c *Call) Rows() (pgx.Rows, error) {
	r := c.onlyRows()
	return r, r.err
}

// Row ends a finished call of QueryRow.
func (c *Call) Row() pgx.Row { return (*row)(c.onlyRows()) }

func (c *Call) onlyRows() *rows {
	r := c.rowsOf(&c.statements[0])
	if c.Outcome == Refused {
		r.Close()
	}
	return r
}

func (c *Call) rowsOf(s *statement) *rows {
	r := &rows{call: c, statement: s}
	if s.described {
		r.fields = s.fields
	}
	if c.lender != nil && c.stream.conn != nil { // The call ran alone.
		r.conn = c.lender.conn
	}
	return r
}

func (r *rows) Close() {
	c, s := r.call, r.statement
	if c == nil {
		return
	}
	r.call, r.statement, r.values = nil, nil, nil
	clear(r.plans)
	r.unlock(r.locked)
	if r.batch != nil {
		r.batch.endRows(r, s)
		return
	}
	defer func() { c.End(r.tag, r.err) }() // A hook may panic while the rest is read.
	c.endStream()
	r.tag, r.err = s.tag, cmp.Or(r.err, c.errOf(s))
}

func (r *rows) Err() error                                   { return r.err }
func (r *rows) CommandTag() pgconn.CommandTag                { return r.tag }
func (r *rows) FieldDescriptions() []pgconn.FieldDescription { return r.fields }
func (r *rows) RawValues() [][]byte                          { return r.values }

// Conn returns nil unless the rows have a connection to themselves.
func (r *rows) Conn() *pgx.Conn { return r.conn }

// TypeMap returns a map that knows the types of the columns.
func (r *rows) TypeMap() *pgtype.Map {
	c := r.call
	switch {
	case c == nil && r.types == nil:
		r.types = pgtype.NewMap()
	case c == nil:
	case c.lender == nil:
		r.types, c.exposesTypes = c.ownScanner().types, true
	default:
		// Outside Scan the caller may use the connection's map at any time, so others wait until the rows are closed.
		if c.keeps && !r.scanning {
			r.locked = r.lock()
			c.common.outliers.bar(*r.statement)
		}
		return c.lender.conn.TypeMap()
	}
	return r.types
}

// scanTypes returns the map for use between lock and unlock.
func (r *rows) scanTypes() *pgtype.Map {
	if lender := r.call.lender; lender != nil {
		return lender.conn.TypeMap()
	}
	return r.call.ownScanner().types
}

// lock returns the connection whose type map it has locked, if it had to.
func (r *rows) lock() *Conn {
	if r.call == nil || r.call.lender == nil || r.scanning {
		return nil
	}
	r.call.lender.scanning.Lock()
	r.scanning = true
	return r.call.lender
}

func (r *rows) unlock(locked *Conn) {
	if locked != nil {
		r.scanning = false
		locked.scanning.Unlock()
	}
}

func (r *rows) Next() (more bool) {
	if r.call == nil {
		return false
	}
	r.values, more = r.call.nextRow(r.statement)
	if !more {
		r.Close()
	}
	return more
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
	defer r.unlock(r.lock())
	err = r.scan(dest)
	returned = true
	return err
}

func (r *rows) scan(dest []any) error {
	values := r.values
	if len(dest) == 1 && len(values) == len(r.fields) {
		if whole, ok := dest[0].(pgx.RowScanner); ok {
			return whole.ScanRow(r)
		}
	}
	if len(values) != len(r.fields) || len(values) != len(dest) || len(dest) == 0 {
		return pgx.ScanRow(nil, r.fields, values, dest...) // It only reports the mismatch.
	}
	if r.plans == nil {
		s := r.call.ownScanner()
		s.plans = slices.Grow(s.plans[:0], len(dest))[:len(dest)]
		r.plans = s.plans
	}
	types := r.scanTypes()
	for i, to := range dest {
		if to == nil {
			continue
		}
		plan, field := &r.plans[i], &r.fields[i]
		if target := reflect.TypeOf(to); plan.target != target {
			*plan = columnPlan{types.PlanScan(field.DataTypeOID, field.Format, to), target}
		}
		if err := plan.Scan(values[i], to); err != nil {
			return pgx.ScanArgError{ColumnIndex: i, FieldName: field.Name, Err: err}
		}
	}
	return nil
}

func (r *rows) Values() (values []any, err error) {
	if r.call == nil {
		return nil, errRowsClosed
	}
	returned := false
	defer r.closeAfter(&returned, &err)
	defer r.unlock(r.lock())
	values, err = r.decode(r.values)
	returned = true
	return values, err
}

func (r *rows) decode(raw [][]byte) ([]any, error) {
	if len(raw) != len(r.fields) {
		return nil, pgx.ScanRow(nil, r.fields, raw)
	}
	m, values := r.scanTypes(), make([]any, len(raw))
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
