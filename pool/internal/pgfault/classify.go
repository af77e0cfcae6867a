package pgfault

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
)

// SQLSTATEs, and beginnings of them.
const (
	protocolViolation     = "08P01"
	classTransactionState = "25"
	readOnlyTransaction   = "25006"
	invalidAuthorization  = "28000"
	invalidPassword       = "28P01"
	missingDatabase       = "3D000"
	insufficientPrivilege = "42501"
	unknownParameter      = "42704"
	tooManyConnections    = "53300"
	queryCanceled         = "57014"
	shutdowns             = "57P"
)

// PgBouncer gives most of its refusals one SQLSTATE, so only the text tells them apart.
var (
	bouncerFull      = []string{"no more connections allowed", "client connections exceeded"}
	bouncerPermanent = []string{"authentication failed", "no such database", "no such user", "does not exist", "unsupported startup parameter"}
)

// A serverError is a *pgconn.PgError. Its text begins with the severity.
type serverError interface {
	error
	SQLState() string
}

// Classify sorts a dial error for the pool. Where several hosts or TLS modes
// were tried, a server that is merely full has the word.
func Classify(err error) pool.DialFailure {
	switch err := err.(type) { //nolint:errorlint // errors.As would stop at the first attempt
	case serverError:
		return classifyRefusal(err)
	case interface{ Unwrap() error }:
		return Classify(err.Unwrap())
	case interface{ Unwrap() []error }:
		failure := pool.DialTransient
		for _, attempt := range err.Unwrap() {
			if f := Classify(attempt); f != pool.DialTransient && failure != pool.DialServerFull {
				failure = f
			}
		}
		return failure
	}
	return pool.DialTransient
}

func classifyRefusal(err serverError) pool.DialFailure {
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch err.SQLState() {
	case tooManyConnections:
		return pool.DialServerFull
	case invalidAuthorization, invalidPassword, missingDatabase, insufficientPrivilege, unknownParameter:
		return pool.DialPermanent
	case protocolViolation:
		if slices.ContainsFunc(bouncerFull, says) {
			return pool.DialServerFull
		}
		if slices.ContainsFunc(bouncerPermanent, says) {
			return pool.DialPermanent
		}
	}
	return pool.DialTransient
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

// RefusedWrite says whether err is a write's failure in a read-only transaction or session.
func RefusedWrite(err error) bool { return hasCode(err, readOnlyTransaction) }

// Canceled says whether err is the server's answer to a cancel request.
func Canceled(err error) bool { return hasCode(err, queryCanceled) }

func hasCode(err error, code string) bool {
	var pgErr serverError
	return errors.As(err, &pgErr) && pgErr.SQLState() == code
}
