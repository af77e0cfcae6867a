package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// chain returns the text of err and of all that it wraps.
func chain(err error) string {
	switch e := err.(type) { //nolint:errorlint // it walks the chain itself
	case nil:
		return ""
	case interface{ Unwrap() error }:
		return err.Error() + "\n" + chain(e.Unwrap())
	case interface{ Unwrap() []error }:
		text := err.Error()
		for _, inner := range e.Unwrap() {
			text += "\n" + chain(inner)
		}
		return text
	}
	return err.Error()
}

func TestNoErrorShowsAPassword(t *testing.T) {
	t.Parallel()
	host, port, _ := net.SplitHostPort(postgres.Addr())
	// Whatever a mangled string names, it reaches the test's own server.
	lookup := func(context.Context, string) ([]string, error) { return []string{host}, nil }
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(host, port))
	}
	for _, dsn := range []string{
		"password = 'hush hush' port=x",
		"password = 'hush hush' pool_max_conns=x",
		"password\t=\thush sslmode=wrong",
		`password='a\' hush' pool_breaker=x`,
		`password=a\ hush pool_typo=1`,
		"password=a hush port=1",
		"password='hush",
		`password="a hush" user=app`,
		"PASSWORD=hush connect_timeout=x",
		"sslpassword = hush statement_cache_capacity=x",
		"user= password=hush",
		"user= password = hush",
		"dbname= password=hush",
		"sslmode= password=hush",
		"pool_name= password=hush",
		"pool_max_conns= password=hush",
		"host=db;password=hush;port=1",
		"host=db,password=hush",
		"user=app;Pwd=hush",
		"postgres://app%3Ahush@db/shop",
		"user=app password=hush",
		"postgres://app:hush@db/shop",
		"postgres://app:hush@db/shop?pool_max_conns=x",
		"postgres://app:hush%zz@db/shop",
		"postgres://app:a@hush@db/shop",
		"postgres://app:hush/hush@db/shop",
		"postgres://app:12/hush@db/shop",
		"postgres://app:x1@hush?k=z9@db/shop",
		"postgres://app:x1@db/hush?k=z9@db/shop",
		"postgres://app:12/hush?k=z9@db/shop",
		"postgres://app:x1@db?hush=z9@db/shop",
		"postgres://app:x1@db?pool_hush=z9@db/shop",
		"postgres://app:x1@db?sslmode=hush@db/shop",
		"postgres://app:x1@db?user=hush&k=z9@db",
		"postgres://app:x1@db,hush:1?k=z9@db",
		"postgres://app:hush%zz",
		"postgres://db/shop?password=a&hush",
		"postgres://db/shop?PASSWORD=hush%zz",
		"postgres://db/shop&password=hush",
		"postgres://db?password=hush@hush",
		"postgres://db/shop?user=app?password=hush",
		"postgres://db/shop?user=app%20password%3Dhush",
		"Postgres://app:hush@db/shop?sslmode=disable",
		" postgres://app:hush@db/shop?sslmode=disable",
		`"postgres://app:hush@db/shop"`,
		"jdbc:postgresql://db/shop?password=hush",
		"app:hush@db/shop?sslmode=disable",
		"host=postgres://app:hush@db/shop",
	} {
		legacy, legacyErr := new1(t, dsn, func(c *pgxpool.Config) { c.ConnConfig.LookupFunc, c.ConnConfig.DialFunc = lookup, dial })
		if legacyErr == nil {
			legacyErr = legacy.Ping(t.Context())
		}
		var options pgxpool.Options
		options.Connection.LookupFunc, options.Connection.DialFunc = lookup, dial
		modern, modernErr := pgxpool.New2(t.Context(), dsn, options)
		if modernErr == nil {
			modernErr = modern.Ping(t.Context())
			modern.Close()
		}
		for _, err := range []error{legacyErr, modernErr} {
			if text := chain(err) + fmt.Sprintf("%+v", err); err == nil || strings.Contains(text, "hush") {
				t.Errorf("%q gives %s", dsn, text)
			}
		}
	}
}

func TestAnAtSignInASettingIsNotTakenForTheEndOfAPassword(t *testing.T) {
	t.Parallel()
	user := fmt.Sprintf("svc%d@demo.iam", roles.Add(1))
	ok(t, second(postgres.CreateRole(user, -1)))
	for _, url := range []string{
		"postgres://" + postgres.Addr() + "/missing?user=" + user + "&password=" + testserver.Password,
		"postgres://postgres:" + testserver.Password + "@" + postgres.Addr() + "/missing?application_name=me@laptop",
	} {
		refusedAtOnce(t, url, `database "missing" does not exist`)
	}
}

func TestErrorsStillNameTheirCause(t *testing.T) {
	t.Parallel()
	for dsn, cause := range map[string]string{
		"password = 'a b' port=x":               "invalid port",
		"host=db password=a sslmode=wrong":      "sslmode is invalid",
		"password=a b user=c":                   "single quotes",
		"postgres://app:a/b@db/shop":            "percent-encode",
		" postgres://app:a@db?sslmode=disable":  "must begin with postgres://",
		"postgres://app:a@db?connect_timeout=x": "connect_timeout",
	} {
		_, err := pgxpool.ParseConfig(dsn)
		mentions(t, err, cause)
		equal(t, "is a ParseConfigError", errors.As(err, new(*pgconn.ParseConfigError)), true)
	}
	err := open(t, postgres.DSN("password=wrong")).Ping(t.Context())
	mentions(t, err, "password authentication failed")
	equal(t, "is a ConnectError", errors.As(err, new(*pgconn.ConnectError)), true)
}
