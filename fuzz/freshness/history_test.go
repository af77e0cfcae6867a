package freshness_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var (
	duration = flag.Duration("soak", 0, "how long to go on, after each fault has come once")
	seed     = flag.Uint64("seed", 1, "picks the faults and the reads")
)

var bounds = []time.Duration{0, 0, 20 * ms, 100 * ms, time.Second}

const (
	readers     = 8
	readTimeout = time.Second
	// These are the longest pauses of a reader and of a writer.
	readPause, writePause = 30 * ms, 10 * ms
)

// A run is the servers, the load on them and its history. Only the test's goroutine changes the servers.
type run struct {
	*testing.T
	*trio
	random   *rand.Rand
	proxies  map[*server]*faultproxy.Proxy // The readers go through them. The writers and replication do not.
	clusters []*pgxpool.Cluster
	ledger   ledger

	writing sync.RWMutex // A fault locks it to stop the writers.
	writeTo string

	readsLinger atomic.Bool

	calls, failures, onReplicas, lost atomic.Int64
}

func TestHistory(t *testing.T) {
	r := &run{T: t, trio: sharedTrio(t), random: rand.New(rand.NewPCG(*seed, 0)), proxies: map[*server]*faultproxy.Proxy{}}
	var addrs []string
	for _, s := range r.all() {
		r.proxies[s] = s.proxy(t)
		addrs = append(addrs, r.proxies[s].Addr())
	}
	// The pools are small, so that pipelined reads share connections.
	r.clusters = []*pgxpool.Cluster{
		newCluster(t, r.dsn(addrs, "pool_max_conns=1")),
		newCluster(t, r.dsn(addrs, "pool_max_conns=2", "default_query_exec_mode=exec",
			"default_transaction_isolation=repeatable read", "pool_breaker=on", "pool_keep_on_cancel=on")),
	}
	r.directWriters("on")
	defer r.startLoad()()
	r.awaitHealth()

	judged := 0
	for began, again := time.Now(), true; again; again = time.Since(began) < *duration {
		for _, i := range r.random.Perm(len(faults)) {
			faults[i].cause(r)
			r.awaitHealth()
			reads, stale := r.ledger.judge()
			if len(stale) > 0 {
				t.Errorf("%d stale reads, such as: %s", len(stale), stale[0])
			}
			if judged += reads; t.Failed() {
				t.Fatalf("that was with the seed %d, amid %s", *seed, faults[i].name)
			}
		}
		t.Logf("%v: %d reads judged, %d on replicas, %d calls failed, %d commits lost by promotions",
			time.Since(began).Round(time.Second), judged, r.onReplicas.Load(), r.failures.Load(), r.lost.Load())
	}
	if n := value[int](t, r.primary, "select count(*) from forbidden"); n > 0 {
		t.Errorf("a reader wrote %d rows", n)
	}
}

func (r *run) directWriters(synchronousCommit string) {
	r.writing.Lock()
	defer r.writing.Unlock()
	r.writeTo = r.primary.app.DSN("synchronous_commit=" + synchronousCommit)
}

func (r *run) startLoad() (stop func()) {
	var load sync.WaitGroup
	ctx, cancel := context.WithCancel(r.Context())
	repeat := func(longestPause time.Duration, step func(*rand.Rand)) {
		random := rand.New(rand.NewPCG(*seed, r.random.Uint64()))
		load.Go(func() {
			for ctx.Err() == nil && !r.Failed() {
				step(random)
				time.Sleep(time.Duration(random.Int64N(int64(longestPause))))
			}
		})
	}
	for number := range writers {
		w, n := startWriter(r.T, number), int64(0)
		repeat(writePause, func(*rand.Rand) {
			n++
			r.write(w, number, n)
		})
	}
	for range readers {
		repeat(readPause, r.read)
	}
	return func() {
		cancel()
		load.Wait()
	}
}

func (r *run) write(w writer, number int, n int64) {
	r.writing.RLock()
	defer r.writing.RUnlock()
	if committed, err := w.write(r.writeTo, n); err != nil {
		r.Error(err)
	} else if committed {
		r.ledger.addCommit(number, n)
	}
}

const readCounts = `select array(select n from counts order by writer), inet_server_port(), pg_is_in_recovery(),
coalesce(current_setting('app.tenant', true), '') where not exists (select from contested where n = 1)`

// linger keeps a read from returning its row while it holds its lock on contested.
const linger = " and pg_sleep(0.005) is not null"

func (r *run) read(random *rand.Rand) {
	defer r.calls.Add(1)
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	tenant := pick(random, []string{"", "ann", "bob"})
	if tenant != "" {
		ctx = pgxpool.WithLocal(ctx, "app.tenant", tenant)
	}
	w, maxLag := pick(random, ways), pick(random, bounds)
	reader := pick(random, r.clusters).Reader(maxLag)
	if random.IntN(20) == 0 {
		if err := w.run(ctx, reader, forbiddenWrite, nil); err == nil {
			r.Errorf("a reader wrote, by %s", w.name)
		} else if sqlState(err) != readOnly {
			r.noteFailure(w, err)
		}
		return
	}

	var (
		o         = observation{called: time.Now(), maxLag: maxLag, way: w.name}
		onReplica bool
		sawTenant string
	)
	sql := readCounts
	if r.readsLinger.Load() {
		sql += linger
	}
	if err := w.run(ctx, reader, sql, &o.counts, &o.port, &onReplica, &sawTenant); err != nil {
		r.noteFailure(w, err)
		return
	}
	if sawTenant != tenant {
		r.Errorf("%s saw the tenant %q, want %q", w.name, sawTenant, tenant)
	}
	if r.ledger.addRead(o); onReplica {
		r.onReplicas.Add(1)
	}
}

// noteFailure accepts only the errors that the faults explain. That of a failed check is not among them.
func (r *run) noteFailure(w way, err error) {
	r.failures.Add(1)
	for _, expected := range []error{pgxpool.ErrNoPrimary, context.DeadlineExceeded, pgconn.ErrConnClosed, io.ErrUnexpectedEOF, io.EOF} {
		if errors.Is(err, expected) {
			return
		}
	}
	isOfConnection := errors.As(err, new(*pool.Error)) || errors.As(err, new(*net.OpError)) || strings.HasPrefix(sqlState(err), "57P")
	if !isOfConnection && !pgxpool.IsTransactionConflict(err) {
		r.Errorf("%s failed with %v", w.name, err)
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// until is poll.Until that gives up once the load has stopped on an error.
func (r *run) until(what string, holds func() bool) {
	r.Helper()
	poll.Until(r.T, what, func() bool { return r.Failed() || holds() })
}

// hold lets a fault last. It counts calls, so that a slow machine checks as much as a quick one.
func (r *run) hold() {
	calls := r.calls.Load() + 150
	if *duration > 0 {
		time.Sleep(time.Duration(r.random.Int64N(int64(3 * time.Second))))
	}
	r.until("the readers have made their calls", func() bool { return r.calls.Load() >= calls })
}

// awaitHealth waits until each cluster writes to the primary, and reads on both replicas.
func (r *run) awaitHealth() {
	for _, c := range r.clusters {
		r.until("a write works", func() bool {
			ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
			defer cancel()
			_, err := c.Primary().Exec(ctx, "delete from contested")
			return err == nil
		})
	}
	r.awaitReadsOn(r.a)
	r.awaitReadsOn(r.b)
}

func (r *run) awaitReadsOn(s *server) {
	name := r.proxies[s].Addr()
	for _, c := range r.clusters {
		before := hostOf(c, name).Reads
		r.until("a replica serves reads", func() bool { return hostOf(c, name).Reads > before })
	}
}
