package pipediff_test

import (
	"context"
	"log"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var theirDB, ourDB testserver.Login

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	if theirDB, err = server.CreateDatabase("theirs"); err == nil {
		ourDB, err = server.CreateDatabase("ours")
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func FuzzPipelined(f *testing.F) {
	for seed := range uint64(12) {
		random, script := rand.New(rand.NewPCG(seed, 0)), make([]byte, 300)
		for i := range script {
			script[i] = byte(random.Uint32())
		}
		f.Add(byte(seed), script)
	}
	f.Fuzz(func(t *testing.T, settings byte, script []byte) {
		r := newRun(t, int(settings))
		// A script is pairs of bytes: what a caller does, and with what number.
		for script = script[:min(len(script), 600)]; len(script) >= 2; script = script[2:] {
			switch choice, n := int(script[0]), int(script[1]); {
			case choice < 190:
				r.add(func(ctx context.Context, db database) string { return steps[choice%len(steps)].survive(ctx, db, n) })
			case choice < 205:
				r.add(func(ctx context.Context, db database) string { return transact(ctx, db, n) })
			case choice < 215:
				r.add(func(ctx context.Context, db database) string { return readShape(ctx, db, n) })
			case choice < 235:
				r.addLeaver(stage(n) % stages)
			case choice < 250:
				r.endRound()
			default:
				r.endRound()
				r.must(theirDB.Exec(schemaChanges[n%len(schemaChanges)]))
				r.must(ourDB.Exec(schemaChanges[n%len(schemaChanges)]))
			}
		}
		r.add(func(ctx context.Context, db database) string {
			return query("table kv order by k", none, 99)(ctx, db, 0)
		})
		r.endRound()
		r.audit()
	})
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
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRun(t *testing.T, settings int) *run {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &run{T: t, ctx: ctx}
	r.must(theirDB.Exec(schema))
	r.must(ourDB.Exec(schema))
	params := []string{
		"pool_max_conns=1",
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

// add runs a call on pgx's pool, and queues it on ours.
func (r *run) add(call func(context.Context, database) string) {
	want := call(r.ctx, r.theirs)
	r.queue(func() {
		if got := call(r.ctx, r.ours.Pipelined()); got != want {
			r.Errorf("\n got %s\nwant %s", got, want)
		}
	})
}

func (r *run) addLeaver(at stage) {
	// The queue reorders a class of callers once some of them give up. Without a deadline the
	// leavers are a class of their own, so the others keep the order in which pgx ran them.
	l := newLeaver(r.Context(), len(r.leavers), at)
	r.leavers = append(r.leavers, l)
	r.queue(func() { l.call(r.T, r.ours.Pipelined()) })
}

func (r *run) queue(call func()) {
	if r.held == nil {
		var err error
		r.held, err = r.ours.Acquire(r.ctx)
		r.must(err)
	}
	r.callers.Go(call)
	for r.queued++; r.ours.Stats().WaitingRequests < r.queued && r.ctx.Err() == nil; {
		time.Sleep(20 * time.Microsecond)
	}
}

func (r *run) endRound() {
	for _, l := range r.leavers {
		l.reach(inTheQueue) // this races with the release
	}
	if r.held != nil {
		r.held.Release()
	}
	r.callers.Wait()
	r.held, r.queued = nil, 0
}

func (r *run) audit() {
	rows, _ := r.ours.Query(r.ctx, "table doubt")
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	r.must(err)
	written := map[int]int{}
	for _, id := range ids {
		written[id]++
	}
	for _, l := range r.leavers {
		l.audit(r.T, written[l.id])
	}
}
