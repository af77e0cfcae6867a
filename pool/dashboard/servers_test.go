package dashboard_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/pool/sqlpool"
)

// A site is a dashboard on a real listener, in real time.
type site struct {
	*rig
	server *httptest.Server
}

func newSite(t *testing.T, cfg dashboard.Config) site {
	r := &rig{T: t}
	r.watch(cfg)
	s := site{r, httptest.NewServer(r.handler)}
	t.Cleanup(s.server.Close)
	return s
}

func (s site) send(method, body string, logIn func(*http.Request)) (status int, answer []byte) {
	request, err := http.NewRequestWithContext(s.Context(), method, s.server.URL+"?format=json", strings.NewReader(body))
	s.must(err)
	logIn(request)
	response, err := s.server.Client().Do(request)
	s.must(err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	s.must(err)
	return response.StatusCode, answer
}

func asNobody(*http.Request) {}

func (s site) await(summary string) (now state) {
	s.Helper()
	poll.Until(s.T, "the top line says "+summary, func() bool {
		_, answer := s.send(http.MethodGet, "", asNobody)
		now = state{}
		s.must(json.Unmarshal(answer, &now))
		return strings.Contains(now.Summary, summary)
	})
	return now
}

// steer checks that an action is refused with the wrong login, and then works with the right one.
func (s site) steer(action string, wrong, right func(*http.Request)) {
	for _, logIn := range []func(*http.Request){asNobody, wrong} {
		status, _ := s.send(http.MethodPost, action, logIn)
		s.equal("with a wrong login", status, http.StatusForbidden)
	}
	status, _ := s.send(http.MethodPost, action, right)
	s.equal("with the right login", status, http.StatusOK)
}

func TestOnRealServers(t *testing.T) {
	pg, quiet := testserver.NewPostgres(t, testserver.PostgresOptions{}), slog.New(slog.DiscardHandler)
	parse := func(t *testing.T, dsn string) *pgxpool.Config {
		config, err := pgxpool.ParseConfig(dsn)
		(&rig{T: t}).must(err)
		config.Name, config.Logger = "db", quiet
		return config
	}

	t.Run("sqlpool, behind a cookie", func(t *testing.T) {
		t.Parallel()
		r := &rig{T: t}
		p, err := sqlpool.New(stdlib.GetConnector(*parse(t, pg.DSN()).ConnConfig), sqlpool.Config{Name: "db", MaxConns: 2, MaxCapacity: 4, Logger: quiet})
		r.must(err)
		t.Cleanup(func() { r.must(p.Close()) })
		s := newSite(t, dashboard.Config{Pools: []pool.Managed{p}, Authorize: func(r *http.Request) bool {
			cookie, err := r.Cookie("login")
			return err == nil && cookie.Value == "right"
		}})
		pids := map[int]bool{}
		for range 2 {
			leaked, err := p.DB().Conn(t.Context())
			r.must(err)
			defer leaked.Close()
			var pid int
			r.must(leaked.QueryRowContext(t.Context(), "select pg_backend_pid()").Scan(&pid))
			pids[pid] = true
		}
		waiter := make(chan error, 1)
		go func() { waiter <- p.DB().PingContext(t.Context()) }()
		holders := s.await("2 of the 2 in use have been out").Pools[0].Holders
		r.equal("holders that the server knows", len(holders) == 2 && pids[holders[0].BackendPID] && pids[holders[1].BackendPID], true)

		cookie := func(value string) func(*http.Request) {
			return func(r *http.Request) { r.AddCookie(&http.Cookie{Name: "login", Value: value}) }
		}
		s.steer(`{"pool":"db","action":"resize","size":3}`, cookie("wrong"), cookie("right"))
		r.must(<-waiter)
	})

	t.Run("PgBouncer, behind basic authentication", func(t *testing.T) {
		t.Parallel()
		r := &rig{T: t}
		p, err := pgxpool.NewWithConfig(t.Context(), parse(t, pg.NewPgBouncer(t, 1).DSN("default_query_exec_mode=exec", "pool_max_conns=2")))
		r.must(err)
		t.Cleanup(p.Close)
		s := newSite(t, dashboard.Config{Pools: []pool.Managed{p}, Authorize: func(r *http.Request) bool {
			_, password, _ := r.BasicAuth()
			return password == "right"
		}})
		// The transaction has PgBouncer's only connection to the server, so the statement waits there.
		tx, err := p.BeginTx(t.Context(), pgx.TxOptions{})
		r.must(err)
		defer func() { _ = tx.Rollback(t.Context()) }() // in case the test fails before its commit
		waiter := make(chan error, 1)
		go func() { _, err := p.Exec(t.Context(), "select 1"); waiter <- err }()
		s.await("2 of the 2 in use have been out")

		basic := func(password string) func(*http.Request) {
			return func(r *http.Request) { r.SetBasicAuth("operator", password) }
		}
		s.steer(`{"pool":"db","action":"reset"}`, basic("wrong"), basic("right"))
		r.must(tx.Commit(t.Context()))
		r.must(<-waiter)
		poll.Until(t, "the reset has closed both connections", func() bool { return p.Stat().TotalConns() == 0 })
	})

	t.Run("a cluster whose replica is promoted beside its primary", func(t *testing.T) {
		t.Parallel()
		r := &rig{T: t}
		standby := pg.NewStandby(t, testserver.Asynchronous)
		config, second := parse(t, pg.DSN()), parse(t, standby.DSN()).ConnConfig
		config.ConnConfig.Fallbacks = []*pgconn.FallbackConfig{{Host: second.Host, Port: second.Port}}
		c, err := pgxpool.NewCluster(t.Context(), config)
		r.must(err)
		t.Cleanup(c.Close)
		s := newSite(t, dashboard.Config{Groups: []dashboard.Group{c}})
		hosts := s.await("Nothing is wrong.").Pools[0].Hosts
		r.equal("the roles", hosts[0].Role+" "+hosts[1].Role, "primary replica")
		r.must(standby.Promote())
		s.await(fmt.Sprintf("It has 2 primaries: %s and %s.", pg.Addr(), standby.Addr()))
		r.must(standby.Stop(testserver.Fast))
		s.await("1 of 2 hosts out of use: " + standby.Addr())
	})
}
