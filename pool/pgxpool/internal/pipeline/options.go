package pipeline

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// options are what pgx takes from the front of a statement's arguments.
type options struct {
	mode         pgx.QueryExecMode
	rewriter     pgx.QueryRewriter
	formats      pgx.QueryResultFormats
	formatsByOID pgx.QueryResultFormatsByOID
}

// takeOptions splits the arguments as pgx does for each kind of call.
func takeOptions(kind Kind, args []any) (o options, vals []any) {
	for len(args) > 0 && o.take(kind, args[0]) {
		args = args[1:]
	}
	return o, args
}

func (o *options) take(kind Kind, arg any) (taken bool) {
	isQuery := kind == Query || kind == QueryRow
	switch arg := arg.(type) {
	case pgx.QueryRewriter:
		o.rewriter = arg
		return true
	case pgx.QueryExecMode:
		if kind != sendBatch {
			o.mode = arg
			return true
		}
	case pgx.QueryResultFormats:
		if isQuery {
			o.formats = arg
			return true
		}
	case pgx.QueryResultFormatsByOID:
		if isQuery {
			o.formatsByOID = arg
			return true
		}
	}
	return false
}

func (o *options) rewrite(ctx context.Context, conn *pgx.Conn, sql string, vals []any) (string, []any, error) {
	if o.rewriter == nil {
		return sql, vals, nil
	}
	sql, vals, err := o.rewriter.RewriteQuery(ctx, conn, sql, vals)
	if err != nil {
		err = fmt.Errorf("rewrite query failed: %w", err)
	}
	return sql, vals, err
}

// setResultFormats follows the encoding of a statement that has a description.
func (o *options) setResultFormats(s *statement) {
	e := &s.encoded
	switch {
	case o.formatsByOID != nil:
		for i, field := range s.description.Fields {
			e.ResultFormats[i] = o.formatsByOID[field.DataTypeOID]
		}
	case o.formats != nil:
		e.ResultFormats = append(e.ResultFormats[:0], o.formats...)
	}
}
