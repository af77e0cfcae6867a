package soak_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

var (
	duration = flag.Duration("soak", 4*time.Second, "how long to keep up the load and the faults")
	seed     = flag.Uint64("seed", 1, "picks the faults and the requests")
)

const (
	longestRound = 30 * time.Second
	// patience is how long a healed pool gets to come to rest.
	patience = 30 * time.Second

	// How far the figures at rest may lie above those after the first round.
	spareGoroutines = 4
	spareHeap       = 1 << 20
)

type soak struct {
	*testing.T
	server  *testserver.Postgres
	db      testserver.Login
	proxy   *faultproxy.Proxy
	standby standby
	clients []*client
	ledger  ledger
	faults  map[string]int
}

func TestSoak(t *testing.T) {
	s := &soak{T: t, server: testserver.NewPostgres(t, testserver.PostgresOptions{Settings: primarySettings}), faults: map[string]int{}}
	s.db, s.proxy = s.server.NewDatabase(t), faultproxy.New(t, s.server.Addr())
	s.must(s.db.Exec(createLedger))
	s.startStandby()
	s.clients = []*client{
		s.newClient("pool_name=plain"),
		s.newClient("pool_name=full", "pool_min_idle_conns=1", "pool_max_conn_lifetime=3s", "pool_max_conn_idle_time=1s",
			"pool_health_check_period=200ms", "pool_acquire_timeout=250ms", "pool_max_waiters=6", "pool_heartbeat=500ms",
			"pool_leak_threshold=200ms", "pool_keep_on_cancel=on", "pool_watermarks=on", "pool_breaker=on"),
	}

	random, length := rand.New(rand.NewPCG(*seed, 0)), min(*duration/2, longestRound)
	var first footprint
	for done := length; done <= *duration && !t.Failed(); done += length {
		s.round(random, length)
		s.heal()
		s.audit()
		now := s.footprintAtRest(first)
		if first == (footprint{}) {
			first = now
		}
		t.Logf("%v: %+v, %d goroutines, %d KiB of heap", done, s.ledger.totals, now.goroutines, now.heap>>10)
	}
	if t.Logf("faults: %v", s.faults); s.ledger.totals.OnStandby == 0 {
		t.Error("no write got through")
	}
	var shared, overstayed int64
	for _, c := range s.clients {
		stats := c.pool.Stats()
		shared += stats.SharedStatements
		overstayed += stats.OverstayedStatements
	}
	t.Logf("%d statements shared, and %d overstayed", shared, overstayed)
	// A short run on a slow machine may spend all its time in faults.
	if *duration >= time.Minute && min(shared, overstayed) == 0 {
		t.Error("some statements must do each")
	}
}

func (s *soak) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *soak) round(random *rand.Rand, length time.Duration) {
	var workers sync.WaitGroup
	defer workers.Wait()
	ctx, cancel := context.WithTimeout(s.Context(), length)
	defer cancel()
	for _, c := range s.clients {
		for range workersPerPool {
			own := rand.New(rand.NewPCG(random.Uint64(), 0))
			workers.Go(func() {
				for pause(ctx, own, 40*time.Millisecond) {
					c.write(own)
				}
			})
		}
	}
	for own := rand.New(rand.NewPCG(random.Uint64(), 0)); pause(ctx, own, min(length/8, time.Second)); {
		s.injectFault(ctx, own)
	}
}

// pause sleeps for up to longest, and says whether the round goes on.
func pause(ctx context.Context, random *rand.Rand, longest time.Duration) bool {
	time.Sleep(time.Duration(random.Int64N(int64(longest))))
	return ctx.Err() == nil
}

// eventually shows the goroutines if check never passes.
func (s *soak) eventually(check func() error) {
	s.Helper()
	if err := poll.Retry(patience, check); err != nil {
		s.must(pprof.Lookup("goroutine").WriteTo(s.Output(), 1))
		s.Fatal(err)
	}
}

type footprint struct {
	goroutines int
	heap       uint64
}

// footprintAtRest measures the process with every connection open and held, which shows that no slot is lost.
func (s *soak) footprintAtRest(first footprint) (now footprint) {
	for _, c := range s.clients {
		defer c.holdAll()()
	}
	s.eventually(func() error {
		if n, err := s.db.Backends(); err != nil || n != len(s.clients)*maxCapacity {
			return errors.Join(fmt.Errorf("the server has %d sessions", n), err)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // the first leaves what sync.Pools hold
		runtime.ReadMemStats(&memory)
		now = footprint{runtime.NumGoroutine(), memory.HeapAlloc}
		if first != (footprint{}) && (now.goroutines > first.goroutines+spareGoroutines || now.heap > first.heap+spareHeap) {
			return fmt.Errorf("the process has grown from %+v to %+v", first, now)
		}
		return nil
	})
	return now
}
