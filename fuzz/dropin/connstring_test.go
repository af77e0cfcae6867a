package dropin_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var (
	escape    = regexp.MustCompile(`%[[:xdigit:]]{2}`)
	namesFile = regexp.MustCompile(`file|service|sslkey|sslcert|sslrootcert`)
	// The keys that both pools know, spelled as both know them.
	sharedKey = regexp.MustCompile(`pool_(max_conns|min_conns|min_idle_conns|max_conn_lifetime(_jitter)?|` +
		`max_conn_idle_time|health_check_period|ping_timeout)\s*=`)
)

// decoded returns s without percent-encoding. It skips a string that could make pgx read a file.
func decoded(t *testing.T, s string) string {
	s = escape.ReplaceAllStringFunc(s, func(code string) string {
		char, _ := url.PathUnescape(code)
		return char
	})
	if namesFile.MatchString(s) {
		t.Skip()
	}
	return s
}

var errOffline = errors.New("offline")

// Like the real ones, these name what they failed to reach.
func lookup(_ context.Context, host string) ([]string, error) {
	return nil, fmt.Errorf("lookup %s: %w", host, errOffline)
}

func dial(_ context.Context, _, address string) (net.Conn, error) {
	return nil, fmt.Errorf("dial %s: %w", address, errOffline)
}

var (
	offline = pgx.ConnectOptions2{ConnectOptions2: pgconn.ConnectOptions2{LookupFunc: lookup, DialFunc: dial}}
	quiet   = slog.New(slog.DiscardHandler)
)

func FuzzConnString(f *testing.F) {
	for _, seed := range []string{
		"",
		"host=db port=6432 user=app dbname=shop pool_max_conns=7 pool_min_conns=9",
		`pool_max_conn_lifetime = '-1h' password='a \' b' pool_max_conn_lifetime_jitter=3s application_name=a\ b`,
		"pool_max_conns=x pool_max_conns=3 pool_ping_timeout=1s user=",
		"a='1'pool_max_conns='2'b=\\",
		"POOL_MAX_CONNS=5 pool_breaker=ON pool_name='pay ments' pool_x.y=1",
		"postgres://app:p%40ss@a:1,[::1]:2/shop?pool_max_conns=3&sslmode=disable&pool_min_idle_conns=2",
		"postgresql://?pool%5Fmax_conn_idle_time= 0 &",
		"postgres://[a?b]/c?pool_health_check_period=5s",
		"postgres://db?pool_max_conns=2&user=a@b",
		"postgres://db?pool_name=a/b&user=a@b",
		"postgres://db/?pool_max_conns=2&&",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		// Beyond these, the drop-in knows more keys and refuses a URL that is not read as one.
		plain := decoded(t, s)
		shared := !strings.Contains(strings.ToLower(sharedKey.ReplaceAllString(plain, "")), "pool_") &&
			(!strings.Contains(s, "://") || strings.HasPrefix(s, "postgres://") || strings.HasPrefix(s, "postgresql://"))
		compareParseConfig(t, s, shared)
		compareNew2(t, s, shared)
	})
}

func compareParseConfig(t *testing.T, s string, shared bool) {
	ours, ourErr := pgxpool.ParseConfig(s)
	if bare, err := pgx.ParseConfig(s); ourErr == nil {
		if err != nil {
			t.Fatalf("accepted what pgx refuses with %v", err)
		}
		sameServer(t, &bare.Config, &ours.ConnConfig.Config)
	}
	if theirs, err := upstream.ParseConfig(s); err == nil && shared {
		if ourErr != nil {
			t.Fatalf("refused what pgx's pool accepts: %v", ourErr)
		}
		sameSettings(t, theirs, ours)
	}
}

func compareNew2(t *testing.T, s string, shared bool) {
	// A minimum would dial, and a huge one for long.
	var none int32
	p, ourErr := pgxpool.New2(t.Context(), s, pgxpool.Options{Connection: offline, MinConns: &none, MinIdleConns: &none, Logger: quiet})
	if ourErr == nil {
		defer p.Close()
		whole, wholeErr := pgconn.ParseConfig(s)
		rest, restErr := pgconn.ParseConfig(p.Config().ConnConfig.Connect2String)
		if (wholeErr == nil) != (restErr == nil) {
			t.Fatalf("with the pool's keys: %v; without: %v", wholeErr, restErr)
		}
		if wholeErr == nil {
			sameServer(t, whole, rest)
			if legacy, err := pgxpool.ParseConfig(s); err == nil && !maps.Equal(serverParams(rest), legacy.ConnConfig.RuntimeParams) {
				t.Fatalf("New2 leaves %q, ParseConfig %q", rest.RuntimeParams, legacy.ConnConfig.RuntimeParams)
			}
		}
	}
	theirs, err := upstream.New2(t.Context(), s, upstream.Options{Connection: offline, MinConns: &none, MinIdleConns: &none})
	if err != nil {
		return
	}
	defer theirs.Close()
	// A string that could never connect may be refused sooner.
	if _, err := pgconn.ParseConfig(s); err != nil || !shared {
		return
	}
	if ourErr != nil {
		t.Fatalf("New2 refused what pgx's accepts: %v", ourErr)
	}
	sameSettings(t, theirs.Config(), p.Config())
}

// serverParams leaves out the keys that pgx takes before pgconn connects.
func serverParams(c *pgconn.Config) map[string]string {
	params := maps.Clone(c.RuntimeParams)
	for _, key := range []string{"statement_cache_capacity", "description_cache_capacity", "default_query_exec_mode"} {
		delete(params, key)
	}
	return params
}

// sameServer checks that got is want, less some of the pool_ keys.
func sameServer(t *testing.T, want, got *pgconn.Config) {
	t.Helper()
	describe := func(c *pgconn.Config) string {
		params := maps.Clone(c.RuntimeParams)
		maps.DeleteFunc(params, func(key, _ string) bool {
			_, kept := got.RuntimeParams[key]
			return !kept && strings.HasPrefix(strings.ToLower(key), "pool_")
		})
		return fmt.Sprintf("%q %d %q %q %q %d %q", c.Host, c.Port, c.User, c.Password, c.Database, len(c.Fallbacks), params)
	}
	if describe(want) != describe(got) {
		t.Fatalf("got %s, want %s", describe(got), describe(want))
	}
}

func sameSettings(t *testing.T, w *upstream.Config, g *pgxpool.Config) {
	t.Helper()
	want := fmt.Sprint(w.ConnString(), w.ConnConfig.RuntimeParams, w.MaxConns, w.MinConns, w.MinIdleConns,
		w.MaxConnLifetime, w.MaxConnLifetimeJitter, w.MaxConnIdleTime, w.HealthCheckPeriod, w.PingTimeout)
	got := fmt.Sprint(g.ConnString(), g.ConnConfig.RuntimeParams, g.MaxConns, g.MinConns, g.MinIdleConns,
		g.MaxConnLifetime, g.MaxConnLifetimeJitter, g.MaxConnIdleTime, g.HealthCheckPeriod, g.PingTimeout)
	if got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
