package sqlpool

import (
	"context"
	"database/sql/driver"
)

// A face is the set of optional interfaces that a lease shows. Most can be shown
// always. These three change what database/sql does by being there at all, so a
// lease has them only if its driver does.
type face uint8

const (
	// With execs or queries, arguments are converted by the connection's rules
	// before any statement gets a say.
	execs face = 1 << iota
	queries
	// A driver with both ResetSession and IsValid keeps its connection when a
	// context rolls a transaction back.
	resets
)

func faceOf(raw driver.Conn) (f face) {
	switch raw.(type) {
	case driver.ExecerContext, driver.Execer: //nolint:staticcheck // Old drivers have no other.
		f |= execs
	}
	switch raw.(type) {
	case driver.QueryerContext, driver.Queryer: //nolint:staticcheck // Old drivers have no other.
		f |= queries
	}
	if _, ok := raw.(interface {
		driver.SessionResetter
		driver.Validator
	}); ok {
		f |= resets
	}
	return f
}

// Each of these is one pointer, and so goes into an interface with no allocation.
type (
	execLease       struct{ *lease }
	queryLease      struct{ *lease }
	fullLease       struct{ execLease }
	resetLease      struct{ *lease }
	resetExecLease  struct{ execLease }
	resetQueryLease struct{ queryLease }
	resetFullLease  struct{ fullLease }
)

func (l *lease) faced() driver.Conn {
	return [...]driver.Conn{
		0:                        l,
		execs:                    execLease{l},
		queries:                  queryLease{l},
		execs | queries:          fullLease{execLease{l}},
		resets:                   resetLease{l},
		resets | execs:           resetExecLease{execLease{l}},
		resets | queries:         resetQueryLease{queryLease{l}},
		resets | execs | queries: resetFullLease{fullLease{execLease{l}}},
	}[l.loan.Value().face]
}

func (l execLease) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return l.exec(ctx, query, args)
}

func (l queryLease) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return l.query(ctx, query, args)
}

func (l fullLease) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return l.query(ctx, query, args)
}

// The pool has reset the session before the lease begins.
func (resetLease) ResetSession(context.Context) error      { return nil }
func (resetExecLease) ResetSession(context.Context) error  { return nil }
func (resetQueryLease) ResetSession(context.Context) error { return nil }
func (resetFullLease) ResetSession(context.Context) error  { return nil }
