package pgxpool

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file keeps passwords out of errors. No error quotes the connection
// string. pgx's own texts name hosts, users and values, which is safe only if
// the password ended where its author meant it to. Where that is in doubt, the
// reason for the doubt stands in for pgx's text.

// withheld takes the place of the connection string in a [pgconn.ParseConfigError].
const withheld = "connection string"

var (
	passwordInside = regexp.MustCompile(`(?i)password\s*=|://.*:.*@`)
	hostsAndPorts  = regexp.MustCompile(`^(?:(?:\[[^\]@]*\]|[^:,@\[]*)(?::\d*)?(?:,|$))*$`)
)

func holdsPassword(text string) bool { return passwordInside.MatchString(text) }

func urlRisk(credentials, hosts, path string) error {
	user, _, _ := strings.Cut(credentials, ":")
	if holdsPassword(user) || holdsPassword(hosts+path) || !hostsAndPorts.MatchString(hosts) || strings.Contains(path, "@") {
		return errors.New("the URL's host, port or database is invalid, or has part of the password in it: " +
			"percent-encode any @, / or ? in the user name and password, and begin the settings with /?")
	}
	return nil
}

func pairRisk(pairs []pair) error {
	for _, p := range pairs {
		secret := p.key == "password" || p.key == "sslpassword"
		if !secret && (holdsPassword(p.value) || strings.EqualFold(p.value, "password")) || strings.Contains(p.key, "@") {
			return errors.New("another setting has the password in it: check the separators, and write an empty value as ''")
		}
	}
	return nil
}

// parseError is ParseConfig's error, for pgx's or for one of this package's.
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

// dialError returns err, or for a risky string what can safely be said of it.
func (s source) dialError(err error) error {
	var (
		legacy *pgconn.ConnectError
		modern *pgconn.ConnectionError
		server *pgconn.PgError
	)
	switch {
	case s.risky == nil || !errors.As(err, &legacy) && !errors.As(err, &modern):
		return err
	case errors.As(err, &server):
		return fmt.Errorf("failed to connect: %w", &pgconn.PgError{
			Severity: server.Severity, SeverityUnlocalized: server.SeverityUnlocalized, Code: server.Code, Message: s.risky.Error(),
		})
	case modern != nil:
		return &pgconn.ConnectionError{Phase: modern.Phase, Err: s.risky}
	}
	return fmt.Errorf("failed to connect: %w", s.risky)
}
