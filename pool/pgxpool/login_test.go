package pgxpool_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// refusedAtOnce checks that the pools of both constructors fail with the given cause, and do not wait for it to pass.
func refusedAtOnce(t *testing.T, dsn, cause string) {
	t.Helper()
	modern, err := pgxpool.New2(t.Context(), dsn, pgxpool.Options{AcquireTimeout: time.Hour})
	ok(t, err)
	defer modern.Close()
	legacy := open(t, dsn, func(c *pgxpool.Config) { c.AcquireTimeout = time.Hour })
	for _, p := range []*pgxpool.Pool{legacy, modern} {
		err := p.Ping(within(t, patience))
		mentions(t, err, cause)
		if errors.Is(err, pool.ErrTimeout) {
			t.Fatalf("the caller waited out %v", err)
		}
	}
}

func TestPostgreSQLsLastingRefusalsAreNotWaitedOut(t *testing.T) {
	t.Parallel()
	for settings, cause := range map[string]string{
		"password=wrong":                               "28P01",
		"dbname=missing":                               "3D000",
		"options=-c no_such_setting=1":                 "42704",
		"options=-c statement_timeout=5sec":            "22023",
		"timezone=Mars/Olympus":                        "22023",
		"options=-c role=missing":                      "22023",
		"options=-c shared_buffers=1GB":                "55P02",
		"options=statement_timeout=5s":                 "42601",
		"options=-c bad..name=1":                       "42602",
		"options=-c session_preload_libraries=missing": "58P01",
		"client_encoding=MULE_INTERNAL":                "0A000",
		"require_auth=md5":                             "require",
		"channel_binding=require":                      "channel binding",
		"sslmode=require&sslcertmode=require":          "certificate",
		"sslmode=verify-full&sslrootcert=system":       "x509",
	} {
		t.Run(settings, func(t *testing.T) { refusedAtOnce(t, postgres.DSN(strings.Split(settings, "&")...), cause) })
	}
}

func TestNew2sBadSettingIsNotWaitedOut(t *testing.T) {
	t.Parallel()
	p, err := pgxpool.New2(t.Context(), postgres.DSN("target_session_attrs=wrong"), pgxpool.Options{AcquireTimeout: time.Hour})
	ok(t, err)
	defer p.Close()
	err = p.Ping(within(t, patience))
	mentions(t, err, "target_session_attrs")
	equal(t, "timed out", errors.Is(err, pool.ErrTimeout), false)
}

func TestPgBouncersLastingRefusalsAreNotWaitedOut(t *testing.T) {
	t.Parallel()
	role := newRole(t, -1)
	bouncer := role.NewPgBouncer(t, 1)
	ok(t, bouncer.RestartWith("server_login_retry = 0")) // By default it pauses for 15 s after the server has refused it.
	for setting, cause := range map[string]string{
		"password=wrong":                      "authentication failed",
		"user=missing":                        "authentication failed",
		"user=" + strings.Repeat("long", 100): "too long",
		"dbname=missing":                      "does not exist",
		"dbname=pgbouncer":                    "not allowed",
		"options=-c geqo=off":                 "startup parameter",
		"sslmode=require":                     "server refused",
	} {
		refusedAtOnce(t, bouncer.DSN(setting), cause)
	}
	// The error's text is withheld here, since the URL's password may end at its last @.
	refusedAtOnce(t, bouncer.DSN("password=wrong")+"&krbsrvname=a@b", "08P01")

	ok(t, role.Exec("alter role "+role.User+" nologin"))
	refusedAtOnce(t, bouncer.DSN(), "not permitted to log in")
	ok(t, bouncer.RestartWith("auth_type = hba", "auth_hba_file = "+os.DevNull))
	refusedAtOnce(t, bouncer.DSN("sslmode=prefer"), "08P01")
	ok(t, bouncer.RequireTLS())
	refusedAtOnce(t, bouncer.DSN(), "SSL required")
}

func TestAServerWithoutTLSThatIsDownForMaintenanceIsWaitedFor(t *testing.T) {
	t.Parallel()
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	db := server.NewDatabase(t)
	ok(t, server.Exec("alter database "+db.Database+" allow_connections false"))
	p := open(t, db.DSN("sslmode=prefer", "pool_acquire_timeout=1h"))
	result := make(chan error, 1)
	go func() { result <- p.Ping(within(t, patience)) }()
	eventually(t, "a dial fails", func() bool { return p.Stats().DialFailures > 0 })
	ok(t, server.Exec("alter database "+db.Database+" allow_connections true"))
	ok(t, <-result)
}
