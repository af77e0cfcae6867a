package pgfault

import (
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
)

// SQLSTATEs, and beginnings of them.
const (
	featureNotSupported   = "0A000"
	classTransactionState = "25"
	readOnlyTransaction   = "25006"
	queryCanceled         = "57014"
	shutdowns             = "57P"
)

// A serverError is a *pgconn.PgError. Its text begins with the severity.
type serverError interface {
	error
	SQLState() string
}

// routine returns the error's Routine field: the function of the server that raised it.
// Unlike the message, it is the same in every language.
func routine(err serverError) string {
	fields := reflect.Indirect(reflect.ValueOf(err))
	if fields.Kind() != reflect.Struct {
		return ""
	}
	name := fields.FieldByName("Routine")
	if name.Kind() != reflect.String {
		return ""
	}
	return name.String()
}

// says reports whether the error's text has one of the phrases, which are in lower case.
func says(err error, phrases ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// Broken says whether the error that ended a connection is the fault of the
// server or the network. SQL errors, deadlines, the caller's own Close and a
// session ended for dawdling in a transaction are not.
func Broken(err error) bool {
	var (
		pgErr  serverError
		netErr *net.OpError
	)
	switch {
	case errors.As(err, &pgErr):
		// The severity may be in another language, so a shutdown is known by its code.
		severity, _, _ := strings.Cut(pgErr.Error(), ":")
		fatal := severity == "FATAL" || severity == "PANIC" || strings.HasPrefix(pgErr.SQLState(), shutdowns)
		return fatal && !strings.HasPrefix(pgErr.SQLState(), classTransactionState)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, net.ErrClosed):
		return false
	}
	return errors.As(err, &netErr) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// RefusedWrite says whether err is how a read-only session refuses what a writable one would do.
func RefusedWrite(err error) bool {
	var pgErr serverError
	if !errors.As(err, &pgErr) {
		return false
	}
	return pgErr.SQLState() == readOnlyTransaction || refusedByStandby(pgErr)
}

// standbyRoutines are where a standby raises 0A000 because it is one.
var standbyRoutines = []string{
	"call_bool_check_hook",               // a READ WRITE transaction
	"call_enum_check_hook",               // a SERIALIZABLE one
	"GetSerializableTransactionSnapshot", // one that is SERIALIZABLE by default
	"get_relation_info",                  // any use of an unlogged table
}

// refusedByStandby tells a standby's 0A000 from the code's many other uses, such as a stale
// plan. The text serves behind a proxy that leaves the routine out.
func refusedByStandby(err serverError) bool {
	if err.SQLState() != featureNotSupported {
		return false
	}
	return slices.Contains(standbyRoutines, routine(err)) || says(err, "in a hot standby", "during recovery")
}

// Canceled says whether err is the server's answer to a cancel request.
func Canceled(err error) bool {
	var pgErr serverError
	return errors.As(err, &pgErr) && pgErr.SQLState() == queryCanceled
}
