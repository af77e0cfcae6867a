package pgxpool_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestOnlyAStandbysOwnRefusalsAreTakenForAFailover(t *testing.T) {
	t.Parallel()
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	ok(t, primary.Exec("create table sink (n int); create unlogged table scratch (n int)"))
	standby := primary.NewStandby(t, testserver.Asynchronous)

	// strayed returns a pool whose one session is on the standby, although its name leads to the primary.
	strayed := func(t *testing.T) *pgxpool.Pool {
		name := faultproxy.New(t, primary.Addr())
		p := open(t, primary.Via(name.Addr()).DSN("pool_max_conns=1"))
		fill(t, p, 1)
		name.SetTarget(standby.Addr())
		p.Reset()
		fill(t, p, 1)
		name.SetTarget(primary.Addr())
		return p
	}
	for _, sql := range []string{
		"begin isolation level serializable", "begin read write", "select from scratch",
		"set default_transaction_isolation = serializable; commit; select from sink",
	} {
		p := strayed(t)
		equal(t, sql, sqlState(exec(t.Context(), p, sql)), "0A000")
		eventually(t, "the session is replaced after "+sql, func() bool { return !onStandby(t, p) })
	}

	p := strayed(t)
	session := pid(t, p)
	read := func() error { return p.QueryRow(t.Context(), "select * from sink").Scan() }
	is(t, read(), pgx.ErrNoRows)
	ok(t, primary.Exec("alter table sink add m int"))
	eventually(t, "the plan is stale", func() bool { return sqlState(read()) == "0A000" })
	equal(t, "an unsupported feature", sqlState(exec(t.Context(), p, "select from other.public.sink")), "0A000")
	equal(t, "the session", pid(t, p), session)
}

func onStandby(t *testing.T, p *pgxpool.Pool) (is bool) {
	t.Helper()
	ok(t, p.QueryRow(t.Context(), "select pg_is_in_recovery()").Scan(&is))
	return is
}

func TestSessionsLeaveAPromotedStandbyForAnother(t *testing.T) {
	t.Parallel()
	const size = 3
	primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
	promoted, other := primary.NewStandby(t, testserver.Asynchronous), primary.NewStandby(t, testserver.Asynchronous)
	both := primary.Via(promoted.Addr(), other.Addr())
	services := filepath.Join(t.TempDir(), "it's")
	ok(t, os.WriteFile(services, []byte("[reports]\ntarget_session_attrs=standby\n"), 0o600))

	var moving []*pgxpool.Pool
	for _, dsn := range []string{
		both.DSN("target_session_attrs=standby"), both.DSN("target_session_attrs=prefer-standby"),
		both.DSN("target_session_attrs=read-only"), both.DSN("service=reports", "servicefile="+services),
	} {
		modern, err := pgxpool.New2(t.Context(), dsn, pgxpool.Options{MaxConns: size})
		ok(t, err)
		t.Cleanup(modern.Close)
		moving = append(moving, modern, open(t, dsn))
	}
	staying := open(t, both.DSN())
	for _, p := range append(moving, staying) {
		fill(t, p, size)
	}
	session := pid(t, staying)

	busy := open(t, both.DSN("target_session_attrs=standby"))
	held := acquire(t, busy)
	fill(t, busy, 1)
	moving = append(moving, busy)

	ok(t, promoted.Promote())
	for _, p := range moving {
		ok(t, p.Ping(t.Context())) // One session shows it.
	}
	ok(t, staying.Ping(t.Context()))
	eventually(t, "only the held session and those without a target are left", func() bool {
		backends, err := promoted.Backends()
		return err == nil && backends == 1+size
	})

	// A session that was in use meanwhile is no reason to replace the new ones.
	replacement := pid(t, busy)
	ok(t, held.Ping(t.Context()))
	held.Release()
	kept := acquire(t, busy)
	fill(t, busy, 1)
	kept.Release()
	equal(t, "the first replacement", pid(t, busy), replacement)

	for _, p := range moving {
		equal(t, "on a standby", onStandby(t, p), true)
	}
	equal(t, "the session without a target", pid(t, staying), session)
}

func TestAPoolAtItsLimitKeepsServingOnTheOnlyStandbyOnceItIsPromoted(t *testing.T) {
	t.Parallel()
	standby := testserver.NewPostgres(t, testserver.PostgresOptions{}).NewStandby(t, testserver.Asynchronous)
	var dials atomic.Int32
	p := open(t, standby.DSN("target_session_attrs=standby", "pool_max_conns=1"), func(c *pgxpool.Config) {
		c.BeforeConnect = func(context.Context, *pgx.ConnConfig) error { dials.Add(1); return nil }
	})
	session := pid(t, p)
	ok(t, standby.Promote())
	eventually(t, "the pool has tried twice to find a standby", func() bool {
		ok(t, p.Ping(t.Context()))
		return dials.Load() >= 3
	})
	equal(t, "the session", pid(t, p), session)
}

func TestSessionsThatMissTheirTargetServeUntilOthersCanBeOpened(t *testing.T) {
	bubble(t, func(t *testing.T) {
		r := newRig(t, "pool_max_conns=4 target_session_attrs=read-only")
		r.server.Set(fakepg.Behaviour{ReadOnly: true})
		fill(t, r.Pool, 4)
		r.server.Set(fakepg.Behaviour{})
		for range 600 {
			ok(t, exec(within(t, 100*ms), r.Pool, fakepg.Read(0)))
			pass(100 * ms)
		}
		if c := r.server.Counts(); c.Dials == 4 || c.Dials > 4+12 || c.Open != 4 {
			t.Errorf("after a minute: %+v", c)
		}
		r.server.Set(fakepg.Behaviour{ReadOnly: true})
		ok(t, r.Ping(t.Context()))
		dials := r.server.Counts().Dials
		for range 60 {
			ok(t, r.Ping(t.Context()))
			pass(time.Second)
		}
		equal(t, "dials once the sessions meet it again", r.server.Counts().Dials, dials)
	})
}
