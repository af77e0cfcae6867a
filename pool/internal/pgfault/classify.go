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
	featureNotSupported   = "0A000"
	internalError         = "XX000"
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

// PgBouncer and Supavisor each give most of their refusals one SQLSTATE, so only the text
// tells them apart. It is compared in lower case.
var (
	bouncerFull      = []string{"no more connections allowed", "client connections exceeded", "max client connections reached", "max clients reached"}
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
	var permanent, noEntry, mayPass bool
	for _, attempt := range attempts(err) {
		refusal, isRefusal := attempt.(serverError) //nolint:errorlint // attempts has unwrapped it
		switch {
		case !isRefusal:
			mayPass = mayPass || attempt.Error() != noTLS
		case classifyRefusal(refusal) == pool.DialServerFull:
			return pool.DialServerFull
		case classifyRefusal(refusal) == pool.DialTransient:
			mayPass = true
		case refusal.SQLState() == invalidAuthorization:
			noEntry = true
		default:
			permanent = true
		}
	}
	// pg_hba.conf may refuse one host or TLS mode for good, while the trouble with another passes.
	if permanent || noEntry && !mayPass {
		return pool.DialPermanent
	}
	return pool.DialTransient
}

// noTLS is what pgconn says of a server that has TLS switched off.
const noTLS = "server refused TLS connection"

// attempts returns the error of each attempt that a dial made. errors.As would stop at the first.
func attempts(err error) (all []error) {
	switch wrapper := err.(type) { //nolint:errorlint // This is the unwrapping.
	case nil:
		return nil
	case serverError:
	case interface{ Unwrap() error }:
		all = attempts(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			all = append(all, attempts(inner)...)
		}
	}
	if len(all) == 0 {
		return []error{err}
	}
	return all
}

func classifyRefusal(err serverError) pool.DialFailure {
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(err.Error()), phrase) }
	switch err.SQLState() {
	case tooManyConnections:
		return pool.DialServerFull
	case invalidAuthorization, invalidPassword, missingDatabase, insufficientPrivilege, unknownParameter:
		return pool.DialPermanent
	case protocolViolation, internalError:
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

// RefusedWrite says whether err is how a read-only session may refuse a write. A standby
// refuses a SERIALIZABLE or READ WRITE transaction at its BEGIN, with a code of many other uses.
func RefusedWrite(err error) bool {
	return hasCode(err, readOnlyTransaction) || hasCode(err, featureNotSupported)
}

// Canceled says whether err is the server's answer to a cancel request.
func Canceled(err error) bool { return hasCode(err, queryCanceled) }

func hasCode(err error, code string) bool {
	var pgErr serverError
	return errors.As(err, &pgErr) && pgErr.SQLState() == code
}
