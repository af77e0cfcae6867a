package localdiff_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const password = testserver.Password

var (
	ourDB, bouncedDB     testserver.Login
	ourAdmin, theirAdmin *pgx.Conn
	// references has a connection for each mode that caches nothing. They last, since logging in is slow.
	references = map[string]*pgx.Conn{}
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// A backend whose client has left stops sleeping, also if the cancel request came too early.
	settings := map[string]string{"client_connection_check_interval": "100"}
	server := must(testserver.StartPostgres(testserver.PostgresOptions{Settings: settings}))
	defer server.Close()
	must(0, server.Exec(roles))
	var theirDB testserver.Login
	theirDB, theirAdmin = createDatabase(server, "theirs")
	ourDB, ourAdmin = createDatabase(server, "ours")
	for _, mode := range []string{"describe_exec", "exec", "simple_protocol"} {
		references[mode] = must(pgx.Connect(context.Background(), theirDB.DSN("default_query_exec_mode="+mode)))
	}
	bouncer := must(ourDB.StartPgBouncer(2, "server_round_robin = 1"))
	defer bouncer.Close()
	bouncedDB = bouncer.Login
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// createDatabase returns a login to which row-level security applies, and a superuser's connection.
func createDatabase(server *testserver.Postgres, name string) (testserver.Login, *pgx.Conn) {
	db := must(server.CreateDatabase(name))
	admin := must(pgx.Connect(context.Background(), db.DSN()))
	must(admin.Exec(context.Background(), schema))
	db.User = "app"
	return db, admin
}

type route struct {
	mode      string
	isBounced bool
}

// PgBouncer cannot follow cache_statement before its version 1.21, so that mode goes directly twice.
var routes = []route{
	{"cache_statement", false}, {"cache_describe", false}, {"describe_exec", false}, {"exec", false}, {"simple_protocol", false},
	{"cache_describe", true}, {"describe_exec", true}, {"exec", true}, {"simple_protocol", true}, {"cache_statement", false},
}

func (r route) canShare() bool { return r.mode != "describe_exec" && r.mode != "simple_protocol" }

type run struct {
	*testing.T
	route
	ctx    context.Context
	theirs *pgx.Conn
	ours   *pgxpool.Pool
	db     *sql.DB
	conns  int
	// A calm run has no step that may cost a connection, and so must lose none.
	isCalm bool
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRun(t *testing.T, settings byte, conns int) *run {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // The clean-ups need it too.
	t.Cleanup(cancel)
	// The first round of routes differs in every other respect too, and twelve rounds have all combinations.
	place, round := int(settings)%len(routes), int(settings)/len(routes)
	r := &run{T: t, route: routes[place], ctx: ctx, conns: conns, isCalm: (place+round)%3 == 2}
	r.theirs = references[r.mode]
	if r.theirs == nil {
		r.theirs = references["describe_exec"]
	}
	r.change("delete from " + strings.Join(tables, "; delete from "))

	login, capacity := ourDB, []int{512, 3}[(place/5+round/2)%2]
	if r.isBounced {
		login = bouncedDB
	}
	var err error
	r.ours, err = pgxpool.New(ctx, login.DSN(
		"default_query_exec_mode="+r.mode,
		fmt.Sprint("pool_max_conns=", conns),
		fmt.Sprint("pool_keep_on_cancel=", (place+round)%2 == 1),
		fmt.Sprint("statement_cache_capacity=", capacity),
		fmt.Sprint("description_cache_capacity=", capacity),
	))
	r.must(err)
	t.Cleanup(func() { r.must(r.ours.Shutdown(ctx)) }) // It fails if a loan never ends.
	r.db = r.ours.OpenDB()
	t.Cleanup(func() { r.must(r.db.Close()) })
	return r
}

// change runs sql in both databases.
func (r *run) change(sql string) {
	for _, admin := range []*pgx.Conn{theirAdmin, ourAdmin} {
		_, err := admin.Exec(r.ctx, sql)
		r.must(err)
	}
}

// hold borrows every connection.
func (r *run) hold() []*pgxpool.Conn {
	held := make([]*pgxpool.Conn, r.conns)
	for i := range held {
		var err error
		held[i], err = r.ours.Acquire(r.ctx)
		r.must(err)
	}
	return held
}

// audit compares the stored rows, and looks for what has stayed on a session.
func (r *run) audit() {
	for _, table := range tables {
		dump := fmt.Sprintf("select coalesce(string_agg(t::text, e'\\n' order by t::text), '') from %s t", table)
		r.compare(table, r.text(ourAdmin, dump), r.text(theirAdmin, dump))
	}
	for _, c := range r.hold() {
		defer c.Release()
		r.compare("a bare connection", r.text(c.Conn(), whoami), r.text(r.theirs, whoami))
	}
	if opened := r.ours.Stat().NewConnsCount(); r.isCalm && opened > int64(r.conns) {
		r.Errorf("%d connections were opened for a pool of %d", opened, r.conns)
	}
}

func (r *run) text(conn *pgx.Conn, sql string) (text string) {
	r.must(conn.QueryRow(r.ctx, sql, pgx.QueryExecModeExec).Scan(&text))
	return text
}

func (r *run) compare(what any, got, want string) {
	if got != want {
		r.Errorf("%v, on %v\n got %s\nwant %s", what, r.route, got, want)
	}
}
