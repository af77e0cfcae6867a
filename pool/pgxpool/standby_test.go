package pgxpool_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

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
