package freshness_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const ms = time.Millisecond

var serverOptions = testserver.PostgresOptions{TLS: true, Settings: map[string]string{
	"shared_buffers":              "16MB",
	"autovacuum":                  "off",
	"wal_keep_size":               "64MB",
	"wal_retrieve_retry_interval": "20ms",
}}

const schema = `create table counts (writer int primary key, n bigint not null);
insert into counts values (0, 0), (1, 0);
create table forbidden (n int);
create table contested (n int);
grant all on counts, forbidden, contested to app`

// A server is one of a trio, with the application's login and a superuser's session in its database.
type server struct {
	*testserver.Postgres
	app   testserver.Login
	admin *pgx.Conn
}

// A trio is a primary and two standbys.
type trio struct{ primary, a, b *server }

func startTrio() (*trio, error) {
	pg, err := testserver.StartPostgres(serverOptions)
	if err != nil {
		return nil, err
	}
	app, err := pg.CreateRole("app", -1)
	servers := &trio{primary: &server{Postgres: pg, app: app}}
	if err == nil {
		err = errors.Join(pg.CheapenLogins(), app.Exec(schema), pg.Shrink())
	}
	if err == nil {
		servers.a, err = servers.primary.startStandby()
	}
	if err == nil {
		servers.b, err = servers.primary.startStandby()
	}
	if err != nil {
		return nil, errors.Join(err, servers.close())
	}
	return servers, nil
}

func (s *server) startStandby() (*server, error) {
	pg, err := s.StartStandby(testserver.Asynchronous)
	if err != nil {
		return nil, err
	}
	app := pg.Login
	app.User, app.Database = s.app.User, s.app.Database
	return &server{Postgres: pg, app: app}, nil
}

func (s *trio) all() []*server { return []*server{s.primary, s.a, s.b} }

func (s *trio) close() (err error) {
	for _, each := range s.all() {
		if each != nil {
			err = errors.Join(err, each.Close())
		}
	}
	return err
}

var shared *trio

// sharedTrio is for tests that do not run in parallel. They may change the servers' roles, but must leave a
// primary and two standbys that follow it. After one that has failed, the next gets new servers.
func sharedTrio(t *testing.T) *trio {
	if shared == nil {
		var err error
		shared, err = startTrio()
		must(t, err)
	}
	t.Cleanup(func() {
		if servers := shared; t.Failed() {
			shared = nil
			must(t, servers.close())
		}
	})
	return shared
}

func TestMain(m *testing.M) {
	if writer, isWriter := os.LookupEnv(writerVariable); isWriter {
		serveWrites(writer)
		return
	}
	m.Run()
	if shared != nil {
		if err := shared.close(); err != nil {
			panic(err)
		}
	}
}

// session keeps its connection, since a login costs more than most tests' statements.
func (s *server) session(t *testing.T) *pgx.Conn {
	t.Helper()
	if s.admin == nil || s.admin.Ping(context.Background()) != nil {
		superuser := s.Login
		superuser.Database = s.app.Database
		var err error
		s.admin, err = pgx.Connect(context.Background(), superuser.DSN())
		must(t, err)
	}
	return s.admin
}

// use repeats a statement that recovery has cancelled, as it may any on a standby.
func (s *server) use(t *testing.T, run func(*pgx.Conn) error) {
	t.Helper()
	err := run(s.session(t))
	for pgxpool.IsTransactionConflict(err) {
		err = run(s.session(t))
	}
	must(t, err)
}

func (s *server) exec(t *testing.T, sql string) {
	t.Helper()
	s.use(t, func(conn *pgx.Conn) error {
		_, err := conn.Exec(context.Background(), sql)
		return err
	})
}

func value[T any](t *testing.T, s *server, sql string) (v T) {
	t.Helper()
	s.use(t, func(conn *pgx.Conn) error { return conn.QueryRow(context.Background(), sql).Scan(&v) })
	return v
}

func (s *server) await(t *testing.T, condition string) {
	t.Helper()
	poll.Until(t, condition, func() bool { return value[bool](t, s, "select "+condition) })
}

func (s *server) set(t *testing.T, name, to string) (reset func()) {
	t.Helper()
	alter := func(how string) {
		s.exec(t, "alter system "+how)
		s.exec(t, "select pg_reload_conf()")
	}
	alter(fmt.Sprintf("set %s = '%s'", name, to))
	return func() { alter("reset " + name) }
}

func (s *server) pauseReplay(t *testing.T) (resume func()) {
	t.Helper()
	s.exec(t, "select pg_wal_replay_pause()")
	s.await(t, "pg_get_wal_replay_pause_state() = 'paused'")
	return func() { s.exec(t, "select pg_wal_replay_resume()") }
}

func (s *server) catchUp(t *testing.T, primary *server) {
	t.Helper()
	s.await(t, fmt.Sprintf("pg_last_wal_replay_lsn() >= '%s'", value[string](t, primary, "select pg_current_wal_flush_lsn()::text")))
}

// skipAhead moves a primary's log far on, so that a history which has parted from it will not pass it soon.
func (s *server) skipAhead(t *testing.T) {
	t.Helper()
	for range 6 { // Each copy of a server moves its log on by two segments.
		s.exec(t, "select pg_switch_wal()")
		s.exec(t, "insert into contested values (0)")
	}
}

// showTimeline has a standby write its control file, which is where an ordinary role finds its timeline.
func (s *server) showTimeline(t *testing.T, primary *server) {
	t.Helper()
	primary.exec(t, "checkpoint")
	s.catchUp(t, primary)
	s.exec(t, "checkpoint")
}

func (s *server) proxy(t *testing.T) *faultproxy.Proxy { return faultproxy.New(t, s.Addr()) }

// dsn names the given hosts, or else the trio's own.
func (s *trio) dsn(addrs []string, params ...string) string {
	if addrs == nil {
		addrs = []string{s.a.Addr(), s.primary.Addr(), s.b.Addr()}
	}
	return s.primary.app.Via(addrs...).DSN(params...)
}
