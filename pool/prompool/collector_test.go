package prompool_test

import (
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/prompool"
)

// The comparison with otelpool, the test on a real Prometheus and the benchmark are in otelpool/sdktest.

var _ = []prompool.Source{pool.Managed(nil), pool.ManagedGroup(nil), pool.ManagedCluster(nil)}

func TestSeveralPoolsAndGroupsShareARegistry(t *testing.T) {
	db, cache, rpc := newPool(t, "db"), newPool(t, "cache"), newGroup(t, "rpc")
	registry := register(db, cache, rpc, newGroup(t, "other"))
	use(t, db)
	use(t, db)
	use(t, cache)
	useRoute(t, rpc, "visa")
	gather(t, registry).expect(t, series{
		"db_client_connection_use_time_seconds|db":    2,
		"db_client_connection_use_time_seconds|cache": 1,
		"db_client_connection_use_time_seconds|rpc":   1,
		"tidemark_breaker_state|db||closed":           1,
		"tidemark_breaker_state|rpc|visa|closed":      1,
		"tidemark_route_count|other":                  0,
	})
}

func TestANameIsFreeOnceItsCollectorIsUnregistered(t *testing.T) {
	old, registry := newPool(t, "db"), register()
	first, second := prompool.NewCollector(old), prompool.NewCollector(newGroup(t, "db"))
	registry.MustRegister(first)
	if err := registry.Register(second); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("a second collector for the name: got %v", err)
	}

	use(t, old)
	old.Close()
	got := gather(t, registry)
	got.expect(t, series{"db_client_connection_use_time_seconds|db": 1, "tidemark_dial_failures_total|db": 0})
	if got.count("db_client_connection_max")+got.count("breaker_state") > 0 {
		t.Errorf("a closed pool reports its limit or its breaker: %v", got)
	}

	registry.Unregister(first)
	check(t, registry.Register(second))
	gather(t, registry).expect(t, series{"db_client_connection_max|db": 50})
}

func TestARegistererCanAddLabels(t *testing.T) {
	registry := register()
	for _, shard := range []string{"east", "west"} {
		prometheus.WrapRegistererWith(prometheus.Labels{"shard": shard}, registry).MustRegister(prompool.NewCollector(newPool(t, "db")))
	}
	gather(t, registry).expect(t, series{"db_client_connection_max|db|east": 2, "db_client_connection_max|db|west": 2})
}

func TestNothingIsLostToConcurrentCallersAndScrapes(t *testing.T) {
	p := newPool(t, "db")
	registry := register(p)
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for i := range 1000 {
				use(t, p)
				if i%250 == 0 {
					gather(t, registry)
				}
			}
		})
	}
	running.Wait()
	gather(t, registry).expect(t, series{
		"db_client_connection_wait_time_seconds|db": 4000,
		"db_client_connection_use_time_seconds|db":  4000,
	})
}

func TestACallerAllocatesNothing(t *testing.T) {
	p := newPool(t, "db")
	registry := register(p)
	if n := testing.AllocsPerRun(1000, func() { use(t, p) }); n > 0 {
		t.Errorf("%v allocations a cycle", n)
	}
	gather(t, registry).expect(t, series{"db_client_connection_use_time_seconds|db": 1001}) // one is the warm-up
}

// A watchedPool counts its observers.
type watchedPool struct {
	pool.Managed
	observers atomic.Int32
}

func (p *watchedPool) Observe(o pool.Observer) func() {
	p.observers.Add(1)
	stop := p.Managed.Observe(o)
	return func() {
		stop()
		p.observers.Add(-1)
	}
}

func TestOnlyACollectorThatWasDroppedStopsObserving(t *testing.T) {
	core := newPool(t, "db")
	p := &watchedPool{Managed: core}
	registry := register(p)
	if err := registry.Register(prompool.NewCollector(p)); err == nil {
		t.Fatal("a second collector was registered")
	}
	poll.Until(t, "one observer is left", func() bool {
		runtime.GC()
		return p.observers.Load() == 1
	})
	use(t, core)
	gather(t, registry).expect(t, series{"db_client_connection_use_time_seconds|db": 1})
}

func TestAProgramLinksNoOpenTelemetry(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").CombinedOutput()
	imports := string(output)
	if err != nil || !strings.Contains(imports, "client_golang") {
		t.Fatalf("go list: %v\n%s", err, imports)
	}
	if strings.Contains(imports, "opentelemetry") {
		t.Errorf("it imports:\n%s", imports)
	}
}
