package sqlpool

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
)

var (
	errLeaseEnded = errors.New("sqlpool: the connection has gone back to the pool")
	errLost       = errors.New("sqlpool: the driver lost a connection")
)

// final keeps database/sql from retrying an error of the pool's, as it would
// if a dial, a ping or what opened the breaker had left ErrBadConn in the chain.
func final(err error) error {
	if errors.Is(err, driver.ErrBadConn) {
		return finalError{err}
	}
	return err
}

// A finalError matches all that its cause does, but for ErrBadConn.
type finalError struct{ cause error }

func (e finalError) Error() string      { return e.cause.Error() }
func (e finalError) As(target any) bool { return errors.As(e.cause, target) }

func (e finalError) Is(target error) bool {
	return !errors.Is(target, driver.ErrBadConn) && errors.Is(e.cause, target)
}

// classify sorts a dial error.
func classify(err error) pool.DialFailure {
	switch number, _ := mysqlCodes(err); number {
	case 0:
		return pgfault.Classify(err)
	case 1040, 1203, 1226: // too many connections: for the server, for any one user, for this user
		return pool.DialServerFull
	case 1044, 1045, 1049, 1698: // no right to the database, wrong password, no such database, no right to log in
		return pool.DialPermanent
	default:
		return pool.DialTransient
	}
}

// mysqlCodes reads a server's error from go-sql-driver/mysql, which offers
// fields but no methods, without linking that driver. Any other error has number 0.
func mysqlCodes(err error) (number uint64, state string) {
	for ; err != nil; err = errors.Unwrap(err) {
		v := reflect.Indirect(reflect.ValueOf(err))
		if v.Kind() != reflect.Struct || v.Type().Name() != "MySQLError" {
			continue
		}
		if field := v.FieldByName("Number"); field.CanUint() {
			number = field.Uint()
		}
		if field := v.FieldByName("SQLState"); field.Kind() == reflect.Array && field.CanAddr() {
			state = string(field.Bytes())
		}
		break
	}
	return number, state
}

// sqlState returns the SQLSTATE of a server's error, or "".
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	_, state := mysqlCodes(err)
	return state
}

// routine says whether err is one that a sound statement meets in its daily
// work: a violated constraint, a serialization failure, a deadlock, a caller who
// has left or who asks too much. Any other may come of a schema that has changed
// since the statement was prepared.
func routine(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "23") || strings.HasPrefix(state, "40") ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errors.ErrUnsupported)
}
