package pgxpool

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// This file keeps passwords out of errors. No error quotes the connection
// string. pgx's own texts name hosts, users and values, which is safe only if
// the password ended where its author meant it to. Where that is in doubt, the
// reason for the doubt stands in for pgx's text.

// withheld takes the place of the connection string in a [pgconn.ParseConfigError].
const withheld = "connection string"

// checkPairs returns an error if a setting other than the password has swallowed it.
func checkPairs(pairs []pair) error {
	for _, p := range pairs {
		secret := p.key == "password" || p.key == "sslpassword"
		if !secret && (redact.HoldsPassword(p.value) || strings.EqualFold(p.value, "password")) || strings.Contains(p.key, "@") {
			return errors.New("another setting has the password in it: check the separators, and write an empty value as ''")
		}
	}
	return nil
}

// parseError turns an error of pgx's parser, or of this package's, into the one that ParseConfig returns.
func (s source) parseError(err error) error {
	var theirs *pgconn.ParseConfigError
	switch {
	case !errors.As(err, &theirs):
		return pgconn.NewParseConfigError(withheld, err.Error(), nil)
	case s.risky != nil:
		return pgconn.NewParseConfigError(withheld, s.risky.Error(), nil)
	}
	theirs.ConnString = withheld
	return theirs
}

// A redactedError stands in for a dial error. It keeps that error's class, which may depend on its text.
type redactedError struct {
	error
	failure pool.DialFailure
}

func (e redactedError) Unwrap() error { return e.error }

// dialError returns err, or what can safely be said of it if it may show a password.
func (s source) dialError(err error) error {
	fromPgconn := errors.As(err, new(*pgconn.ConnectError)) || errors.As(err, new(*pgconn.ConnectionError))
	if s.risky == nil || !fromPgconn {
		return err
	}
	return redactedError{s.withoutText(err), classify(err)}
}

// withoutText keeps only the SQLSTATE of a dial error, or the kind of network failure.
func (s source) withoutText(err error) error {
	var (
		modern *pgconn.ConnectionError
		server *pgconn.PgError
	)
	switch {
	case errors.As(err, &server):
		return fmt.Errorf("failed to connect: %w", &pgconn.PgError{
			Severity: server.Severity, SeverityUnlocalized: server.SeverityUnlocalized, Code: server.Code, Message: s.risky.Error(),
		})
	case errors.As(err, &modern):
		return &pgconn.ConnectionError{Phase: modern.Phase, Err: redact.Replace(err, s.risky)}
	}
	return fmt.Errorf("failed to connect: %w", redact.Replace(err, s.risky))
}

// unknownSettingError does not quote a key that may be part of the password. The suggestion may be empty.
func (s source) unknownSettingError(key, suggestion string) error {
	if suggestion != "" {
		suggestion = ": the nearest known one is " + suggestion
	}
	if s.risky != nil {
		return fmt.Errorf("unknown setting that begins with pool_%s; %w", suggestion, s.risky)
	}
	return fmt.Errorf("unknown setting %q%s", key, suggestion)
}
