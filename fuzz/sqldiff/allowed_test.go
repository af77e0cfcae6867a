package sqldiff_test

// This file holds every way in which a pool may differ from the plain DB. In each
// the plain DB is the one that does harm, so its run is corrected, and the pool
// must then match it.

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
)

// abandon precedes the Close of a Conn that is in a transaction. A pool must undo
// a transaction that the driver knows of, where the plain DB may pass it to the next borrower.
func (s *scope) abandon(o opener) {
	if s.subject == plain || !s.knowsTransactions {
		s.quietly("ROLLBACK", o.undo)
	}
}

// keepsRawTransactions reports whether a transaction opened through the DB itself must work.
func (s setup) keepsRawTransactions() bool { return s.limit == 1 && !s.dropsTransactions }

// refused opens a transaction through a DB that does not keep it. A pool must answer
// with an error that names BeginTx, where the plain DB loses the transaction in silence.
func (s *scope) refused(open func() error) {
	if s.subject == plain {
		s.saw("refused")
	} else if err := open(); err != nil && strings.Contains(err.Error(), "BeginTx") {
		s.saw("refused")
	} else {
		s.saw(describe(err))
	}
}

// setMaxOpenConns spares the plain DB its limit where there are tenants. A pool must reset
// every loan with its borrower's context, where a plain DB that has a limit can dial
// in the background and lend that connection with no tenant.
func (sub *subject) setMaxOpenConns(db *sql.DB, s setup, n int) {
	if sub != plain || s.oracleHasLimit() {
		db.SetMaxOpenConns(n)
	}
}

func (s setup) oracleHasLimit() bool { return !s.tenants }

// driverConn returns the driver's own connection, given the argument of a Raw callback.
// A pool passes a wrapper that has Unwrap.
func (sub *subject) driverConn(arg any) (driver.Conn, error) {
	if sub == plain {
		return arg.(driver.Conn), nil
	}
	if wrapper, ok := arg.(interface{ Unwrap() driver.Conn }); ok {
		return wrapper.Unwrap(), nil
	}
	return nil, errors.New("the argument of Raw has no Unwrap")
}
