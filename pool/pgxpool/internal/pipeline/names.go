package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A statement that the program has prepared has the types of the settings that it was prepared under. So a
// Local takes only the text from it, and keeps those that are prepared under its own settings away from pgx.

// Prepare describes a statement as Query would, and has the name stand for it in the calls of l.
func (l *Local) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	call := l.newCall(ctx, Query, 1, options{})
	defer call.free()
	if !l.conn.caches(call) {
		call.options.mode = pgx.QueryExecModeDescribeExec
	}
	l.setStatement(call, 0, sql, nil)
	if call.err != nil {
		return nil, call.err
	}
	if err := l.getReady(call); err != nil {
		return nil, err
	}
	description := *call.statements[0].description
	description.Name = name
	if name != "" {
		l.Name(name, description.SQL)
	}
	return &description, nil
}

// Name has a name stand for a prepared statement in the calls of l. It may be the text itself.
func (l *Local) Name(name, sql string) {
	if l.names == nil {
		l.names = map[string]string{}
	}
	l.names[name] = sql
}

func (l *Local) statementNamed(name string) (text string, found bool) {
	if text, found = l.names[name]; found {
		return text, true
	}
	return l.conn.monitor.StatementNamed(name)
}

// isPrepared reports whether pgx would encode the statement's arguments by a description, whatever the query mode.
func (l *Local) isPrepared(sql string) bool {
	_, isName := l.statementNamed(sql)
	return isName || l.conn.monitor.HasPrepared(sql)
}
