package pipediff_test

import (
	"context"
	"log"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/fuzz/internal/seeded"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var (
	theirDB, ourDB testserver.Login
	// These change the schema and take locks. They last, since logging in takes longer than most rounds.
	theirAdmin, ourAdmin *upstream.Pool
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	theirDB, theirAdmin = createDatabase(server, "theirs")
	defer theirAdmin.Close()
	ourDB, ourAdmin = createDatabase(server, "ours")
	defer ourAdmin.Close()
	m.Run()
}

func createDatabase(server *testserver.Postgres, name string) (testserver.Login, *upstream.Pool) {
	db, err := server.CreateDatabase(name)
	if err != nil {
		panic(err)
	}
	admin, err := upstream.New(context.Background(), db.DSN())
	if err != nil {
		panic(err)
	}
	return db, admin
}

// A play runs one script, and returns the figures of our pool.
type play func(t *testing.T, settings byte, script []byte) pool.Stats

func fuzz(f *testing.F, play play) {
	f.Add(byte(100), seeded.Script(100))
	f.Fuzz(func(t *testing.T, settings byte, script []byte) {
		play(t, settings, script[:min(len(script), 600)])
	})
}

// playSeeds also shows that scripts reach what they are meant to check, which no single one must.
func playSeeds(t *testing.T, seeds int, play play) {
	var shared, lone, overstayed int64
	seeded.Run(t, seeds, func(t *testing.T, seed int) {
		s := play(t, byte(seed), seeded.Script(seed))
		shared += s.SharedStatements
		lone += s.LoneStatements
		overstayed += s.OverstayedStatements
	})
	t.Logf("%d statements shared, %d ran alone and %d overstayed", shared, lone, overstayed)
	if shared == 0 || lone == 0 || overstayed == 0 {
		t.Error("some statements must do each")
	}
}

type run struct {
	*testing.T
	ctx     context.Context
	theirs  *upstream.Pool
	ours    *pgxpool.Pool
	held    *pgxpool.Conn // makes the round's callers queue
	queued  int
	callers sync.WaitGroup
	leavers []*leaver
	// hasCompany queues a call that always fits behind each other one, which then shares even if it must lead.
	hasCompany bool
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRun(t *testing.T, settings byte, conns int) *run {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &run{T: t, ctx: ctx}
	r.change(schema)
	params := []string{
		"pool_max_conns=" + strconv.Itoa(conns),
		"default_query_exec_mode=" + []string{"cache_statement", "cache_describe", "exec"}[settings%3],
		"statement_cache_capacity=" + []string{"512", "3"}[settings/3%2],
	}
	var err error
	r.theirs, err = upstream.New(ctx, theirDB.DSN(params...))
	r.must(err)
	t.Cleanup(r.theirs.Close)
	config, err := pgxpool.ParseConfig(ourDB.DSN(params...))
	r.must(err)
	config.KeepOnCancel, config.ConnConfig.Tracer = settings/6%2 == 1, stageTracer{}
	r.ours, err = pgxpool.NewWithConfig(ctx, config)
	r.must(err)
	t.Cleanup(r.ours.Close)
	return r
}

// change runs sql in both databases.
func (r *run) change(sql string) {
	for _, admin := range []*upstream.Pool{theirAdmin, ourAdmin} {
		_, err := admin.Exec(r.ctx, sql)
		r.must(err)
	}
}

func (r *run) compare(got, want string) {
	if got != want {
		r.Errorf("\n got %s\nwant %s", got, want)
	}
}
