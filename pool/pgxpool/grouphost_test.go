package pgxpool_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// plannedDial returns the addresses that a key's dial would try, each with its TLS name. It dials none.
func plannedDial(t *testing.T, dsn string, change func(*pgx.ConnConfig)) string {
	configure := func(_ context.Context, _ string, c *pgx.ConnConfig) error {
		change(c)
		return nil
	}
	g := openGroup(t, dsn, pgxpool.GroupConfig{MaxConns: 1, Configure: configure}, func(c *pgxpool.Config) {
		c.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			var plan []string
			for _, f := range append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...) {
				step := fmt.Sprint(f.Host, ":", f.Port)
				if f.TLSConfig != nil {
					step += "=" + f.TLSConfig.ServerName
				}
				plan = append(plan, step)
			}
			stop := errors.New("[" + strings.Join(plan, " ") + "]")
			c.LookupFunc = func(context.Context, string) ([]string, error) { return nil, stop }
			return nil
		}
	})
	return fmt.Sprint(g.Pool("key").Ping(t.Context()))
}

func TestGroupLeavesNothingOfTheOldHostInADial(t *testing.T) {
	t.Parallel()
	shared := &tls.Config{ServerName: "old"}
	standby := &pgconn.FallbackConfig{Host: "standby", Port: 2}
	move := func(c *pgx.ConnConfig) { c.Host = "new" }
	for _, c := range []struct {
		name, dsn string
		change    func(*pgx.ConnConfig)
		want      string
	}{
		{"no move", "host=old,other", func(*pgx.ConnConfig) {}, "[old:1=old old:1 other:1=other other:1]"},
		{"prefer", "host=old", move, "[new:1=new new:1]"},
		{"allow", "host=old sslmode=allow", move, "[new:1 new:1=new]"},
		{"several hosts", "host=old,other", move, "[new:1=new new:1]"},
		{"only the port", "host=old", func(c *pgx.ConnConfig) { c.Port = 2 }, "[old:2=old old:2]"},
		{"fallbacks cleared", "host=old", func(c *pgx.ConnConfig) { c.Host, c.Fallbacks = "new", nil }, "[new:1=new]"},
		{"a fallback added", "host=old", func(c *pgx.ConnConfig) {
			c.Host, c.Fallbacks = "new", append(c.Fallbacks, standby)
		}, "[new:1=new new:1 standby:2]"},
		{"a fallback edited", "host=old,other sslmode=require", func(c *pgx.ConnConfig) {
			c.Host, c.Fallbacks[0].Host = "new", "standby"
		}, "[new:1=new standby:1=standby]"},
		{"its own TLS settings", "host=old sslmode=require", func(c *pgx.ConnConfig) { c.Host, c.TLSConfig = "new", shared }, "[new:1=old]"},
		{"from a socket", "host=/nowhere sslmode=verify-full", move, "would have no TLS"},
		{"from a socket, with TLS", "host=/nowhere", func(c *pgx.ConnConfig) { c.Host, c.TLSConfig = "new", shared }, "[new:1=old]"},
		{"from a socket, TLS unwanted", "host=/nowhere sslmode=disable", move, "[new:1]"},
	} {
		if got := plannedDial(t, "port=1 "+c.dsn, c.change); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestGroupVerifiesTheCertificateOfTheNewHost(t *testing.T) {
	t.Parallel()
	host := parse(t, postgres.DSN()).ConnConfig.Host
	configure := func(_ context.Context, key string, c *pgx.ConnConfig) error {
		c.Host = key
		c.LookupFunc = func(context.Context, string) ([]string, error) { return []string{host}, nil }
		return nil
	}
	group := pgxpool.GroupConfig{MaxConns: 2, Configure: configure}
	ok(t, openGroup(t, strings.Replace(postgres.TLSDSN(), host, "template.invalid", 1), group).Pool(host).Ping(t.Context()))
	mentions(t, openGroup(t, postgres.TLSDSN(), group).Pool("other.invalid").Ping(t.Context()), "certificate", "other.invalid")
}
