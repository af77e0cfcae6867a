package sdktest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/semconv/v1.43.0/dbconv"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestInstrumentsAreThoseOfTheSemanticConventions(t *testing.T) {
	b, p := newBackend(), newPool(t, healthy(t), config{Name: "db"})
	must(otelpool.Register(b, p))(t)
	must(p.Acquire(t.Context()))(t).Release()

	const name = " db.client.connection.pool.name"
	want := map[string]string{
		"count":            "UpDownCounter {connection}" + name + " db.client.connection.state",
		"idle.max":         "UpDownCounter {connection}" + name,
		"idle.min":         "UpDownCounter {connection}" + name,
		"max":              "UpDownCounter {connection}" + name,
		"pending_requests": "UpDownCounter {request}" + name,
		"timeouts":         "Counter {timeout}" + name,
		"create_time":      "Histogram s" + name,
		"wait_time":        "Histogram s" + name,
		"use_time":         "Histogram s" + name,
	}
	for _, m := range b.metrics(t) {
		if short, ok := strings.CutPrefix(m.Name, "db.client.connection."); ok {
			if got := signature(m); got != want[short] {
				t.Errorf("%s: got %q, want %q", m.Name, got, want[short])
			}
			delete(want, short)
		}
	}
	if len(want) > 0 {
		t.Errorf("missing: %v", want)
	}
}

func TestDescriptionsAreThoseOfTheSemanticConventions(t *testing.T) {
	b, p := newBackend(), newPool(t, healthy(t), config{Name: "db"})
	must(otelpool.Register(b, p))(t)
	must(p.Acquire(t.Context()))(t).Release()
	got := map[string]string{}
	for _, m := range b.metrics(t) {
		got[m.Name] = m.Description
	}
	type convention interface {
		Name() string
		Description() string
	}
	for _, want := range []convention{
		dbconv.ClientConnectionCountObservable{}, dbconv.ClientConnectionMaxObservable{},
		dbconv.ClientConnectionIdleMinObservable{}, dbconv.ClientConnectionIdleMaxObservable{},
		dbconv.ClientConnectionPendingRequestsObservable{}, dbconv.ClientConnectionTimeoutsObservable{},
		dbconv.ClientConnectionWaitTime{}, dbconv.ClientConnectionUseTime{}, dbconv.ClientConnectionCreateTime{},
	} {
		if got[want.Name()] != want.Description() {
			t.Errorf("%s: got %q, want %q", want.Name(), got[want.Name()], want.Description())
		}
	}
}

func signature(m metricdata.Metrics) string {
	kind, attrs := fmt.Sprintf("%T", m.Data), []attribute.KeyValue(nil)
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		kind, attrs = map[bool]string{true: "Counter", false: "UpDownCounter"}[data.IsMonotonic], data.DataPoints[0].Attributes.ToSlice()
	case metricdata.Histogram[float64]:
		kind, attrs = "Histogram", data.DataPoints[0].Attributes.ToSlice()
	}
	words := []string{kind, m.Unit}
	for _, attr := range attrs {
		words = append(words, string(attr.Key))
	}
	return strings.Join(words, " ")
}

func TestGaugesAreReadAtCollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend()
		p := newPool(t, healthy(t), config{Name: "db", MaxConns: 3, MaxCapacity: 9, MinIdle: 2, Controller: wm.Config{HighMark: 75, LowMark: 25}})
		must(otelpool.Register(b, p))(t)
		synctest.Wait()
		b.points(t).expect(t, points{
			"db.client.connection.count db idle":  2,
			"db.client.connection.count db used":  0,
			"db.client.connection.idle.min db":    2,
			"db.client.connection.idle.max db":    3,
			"db.client.connection.max db":         3,
			"tidemark.connection.capacity db":     9,
			"tidemark.watermark db low":           0.25,
			"tidemark.watermark db high":          0.75,
			"tidemark.breaker.state db closed":    1,
			"tidemark.breaker.state db open":      0,
			"tidemark.breaker.state db half-open": 0,
		})

		must(p.ResizePool(t.Context(), 2))(t)
		first, second := must(p.Acquire(t.Context()))(t), must(p.Acquire(t.Context()))(t)
		defer second.Release()
		go func() { _, _ = p.Acquire(t.Context()) }() // until the breaker opens
		synctest.Wait()
		b.points(t).expect(t, points{
			"db.client.connection.count db idle":       0,
			"db.client.connection.count db used":       2,
			"db.client.connection.max db":              2,
			"db.client.connection.pending_requests db": 1,
		})

		check(t, p.SetCircuitBreaker(t.Context(), wm.CircuitOpen))
		first.Release()
		b.points(t).expect(t, points{
			"db.client.connection.count db used":       1,
			"db.client.connection.pending_requests db": 0,
			"tidemark.connection.peak db":              2,
			"tidemark.request.peak db":                 1,
			"tidemark.breaker.state db closed":         0,
			"tidemark.breaker.state db open":           1,
			"tidemark.request.shed db breaker_open":    1,
		})
	})
}

func TestHistogramsHaveEveryAcquireReleaseAndDialInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := fakeconn.NewServer(t, fakeconn.Behaviour{DialTime: 250 * time.Millisecond})
		b, p := newBackend(), newPool(t, server, config{Name: "db", MaxConns: 1})
		must(otelpool.Register(b, p))(t)
		for range 1000 {
			lease := must(p.Acquire(t.Context()))(t)
			time.Sleep(125 * time.Millisecond)
			lease.Release()
			lease.Release()
		}
		b.points(t).expect(t, points{
			"db.client.connection.create_time db count": 1,
			"db.client.connection.create_time db sum":   0.25,
			"db.client.connection.wait_time db count":   1000,
			"db.client.connection.wait_time db sum":     0.25,
			"db.client.connection.use_time db count":    1000,
			"db.client.connection.use_time db sum":      125,
		})
	})
}

func TestHistogramsLoseNothingToConcurrentCallersAndCollections(t *testing.T) {
	b, p := newBackend(), newPool(t, healthy(t), config{Name: "db", MaxConns: 3})
	producing, provider := newProducing()
	must(otelpool.Register(b, p))(t)
	must(otelpool.Register(provider, p))(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 2000 {
				lease, err := p.Acquire(t.Context())
				if err != nil {
					t.Error(err)
				}
				lease.Release()
			}
		})
	}
	for range 20 {
		b.points(t)
		producing.points(t)
	}
	wg.Wait()
	want := points{"db.client.connection.wait_time db count": 16000, "db.client.connection.use_time db count": 16000}
	b.points(t).expect(t, want)
	producing.points(t).expect(t, want)
}

func TestCountersTellWhatWentWrong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, server := newBackend(), healthy(t)
		p := newPool(t, server, config{
			Name: "db", MaxConns: 1, MaxWaiters: 1, DisableController: true,
			LeakThreshold: time.Second, MaxIdleTime: time.Minute, MaxLifetime: time.Hour,
		})
		must(otelpool.Register(b, p))(t)
		fails := func() {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if _, err := p.Acquire(ctx); err == nil {
				t.Error("got a connection")
			}
		}
		leaked := must(p.Acquire(t.Context()))(t)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(fails)
		}
		callers.Wait()
		time.Sleep(time.Hour)
		leaked.Release()
		must(p.Acquire(t.Context()))(t).Fail(fakeconn.ErrKilled)
		must(p.Acquire(t.Context()))(t).Release()
		time.Sleep(2 * time.Minute)
		server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrPassword})
		fails()

		got := b.points(t)
		got.expect(t, points{
			"db.client.connection.timeouts db":      1,
			"tidemark.request.shed db queue_full":   2,
			"tidemark.request.shed db deadline":     0,
			"tidemark.connection.leaks db":          1,
			"tidemark.connection.closed db expired": 1,
			"tidemark.connection.closed db broken":  1,
			"tidemark.connection.closed db unused":  1,
			"tidemark.dial.failures db":             1,
		})
		got.expectNo(t, "tidemark.watermark") // there is no controller
	})
}

func TestCallersPassedOverUnderOverloadAreCountedAsShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, p := newBackend(), newPool(t, healthy(t), config{Name: "db", MaxConns: 1})
		must(otelpool.Register(b, p))(t)
		var callers sync.WaitGroup
		for range 200 {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				defer cancel()
				if lease, err := p.Acquire(ctx); err == nil {
					time.Sleep(20 * time.Millisecond)
					lease.Release()
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		callers.Wait()
		if got, want := b.points(t)["tidemark.request.shed db deadline"], p.Stats().Shed; got == 0 || got != float64(want) {
			t.Errorf("got %v, want %d and more than 0", got, want)
		}
		b.points(t).expect(t, points{"tidemark.priority.shed db normal": float64(p.Stats().Shed), "tidemark.priority.shed db high": 0})
	})
}

func TestWaitsAreReportedByPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, p := newBackend(), newPool(t, healthy(t), config{Name: "db", MaxConns: 1})
		must(otelpool.Register(b, p))(t)
		held := must(p.Acquire(t.Context()))(t)
		for _, priority := range []pool.Priority{pool.Low, pool.Low, pool.High} {
			go func() { must(p.Acquire(pool.WithPriority(t.Context(), priority)))(t).Release() }()
		}
		time.Sleep(time.Second)
		b.points(t).expect(t, points{"tidemark.priority.pending_requests db low": 2, "tidemark.priority.pending_requests db normal": 0})
		held.Release()
		time.Sleep(time.Second)
		b.points(t).expect(t, points{
			"tidemark.priority.wait_time db low sum": 2, "tidemark.priority.wait_time db high count": 1, "db.client.connection.wait_time db count": 4,
		})
	})
}

func TestUnregisterStopsOnePoolOnly(t *testing.T) {
	b := newBackend()
	gone, kept := newPool(t, healthy(t), config{Name: "gone"}), newPool(t, healthy(t), config{Name: "kept"})
	unregister := must(otelpool.Register(b, gone))(t)
	must(otelpool.Register(b, kept))(t)
	b.points(t).expect(t, points{"db.client.connection.count gone used": 0})
	check(t, unregister())
	check(t, unregister())
	must(gone.Acquire(t.Context()))(t).Release()
	must(kept.Acquire(t.Context()))(t).Release()
	got := b.points(t)
	got.expect(t, points{"db.client.connection.wait_time kept count": 1, "db.client.connection.count kept used": 0})
	got.expectNo(t, "gone")
}

func TestAClosedPoolKeepsItsCountersAndDoesNotDistortItsSuccessor(t *testing.T) {
	b, old := newBackend(), newPool(t, healthy(t), config{Name: "db", MaxConns: 5})
	must(otelpool.Register(b, old))(t)
	check(t, old.SetCircuitBreaker(t.Context(), wm.CircuitOpen))
	if _, err := old.Acquire(t.Context()); err == nil {
		t.Fatal("an open breaker let a caller through")
	}
	old.Close()
	must(otelpool.Register(b, newPool(t, healthy(t), config{Name: "db", MaxConns: 7})))(t)
	b.points(t).expect(t, points{
		"tidemark.request.shed db breaker_open": 1,
		"tidemark.breaker.state db open":        0,
		"db.client.connection.max db":           7,
	})
}

func TestRegisterNamesWhatIsWrong(t *testing.T) {
	if _, err := otelpool.Register(newBackend(), newPool(t, healthy(t), config{})); err == nil || !strings.Contains(err.Error(), "Name") {
		t.Errorf("a pool with no name: got %v", err)
	}
	if _, err := otelpool.RegisterGroup(newBackend(), new(pool.Group[string, int]), -1); err == nil || !strings.Contains(err.Error(), "maxRoutes") {
		t.Errorf("a negative bound: got %v", err)
	}
}

func TestMetricsAllocateNothingForACaller(t *testing.T) {
	p := newPool(t, healthy(t), config{Name: "db", DisableController: true})
	_, producing := newProducing()
	must(otelpool.Register(newBackend(), p))(t)
	must(otelpool.Register(producing, p))(t)
	ctx := t.Context()
	if n := testing.AllocsPerRun(1000, func() { must(p.Acquire(ctx))(t).Release() }); n > 0 {
		t.Errorf("%v allocations a cycle", n)
	}
}
