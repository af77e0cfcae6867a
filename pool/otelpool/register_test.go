package otelpool_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
)

// The tests against the real SDK are in sdktest. These need one that misbehaves.
type stubProvider struct {
	noop.MeterProvider
	meter stubMeter
}

func (p stubProvider) Meter(string, ...metric.MeterOption) metric.Meter { return p.meter }

type stubMeter struct {
	noop.Meter
	useTime stubHistogram
	err     error
}

func (m stubMeter) Float64Histogram(name string, _ ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	if name == "db.client.connection.use_time" {
		return m.useTime, m.err
	}
	return noop.Float64Histogram{}, nil
}

type stubHistogram struct {
	noop.Float64Histogram
	record func()
}

func (h stubHistogram) Record(context.Context, float64, ...metric.RecordOption) { h.record() }

func newPool(t *testing.T) *pool.Pool[*fakeconn.Conn] {
	t.Helper()
	p, err := pool.New(fakeconn.NewServer(t, fakeconn.Behaviour{}).Wire(pool.Config[*fakeconn.Conn]{Name: "db"}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func TestAStalledSDKHoldsUpNoCallerAndLosesNothing(t *testing.T) {
	var recorded atomic.Int32
	resume, p := make(chan struct{}), newPool(t)
	unregister, err := otelpool.Register(stubProvider{meter: stubMeter{useTime: stubHistogram{record: func() {
		<-resume
		recorded.Add(1)
	}}}}, p)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 50_000 {
		if i == 4000 { // just short of the longest backlog
			close(resume)
		}
		lease, err := p.Acquire(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		lease.Release()
	}
	if err := unregister(); err != nil || recorded.Load() != 50_000 {
		t.Errorf("%d of 50000 were recorded, and unregister returned %v", recorded.Load(), err)
	}
}

func TestRegisterReturnsTheSDKsError(t *testing.T) {
	refusal := errors.New("refused")
	if _, err := otelpool.Register(stubProvider{meter: stubMeter{err: refusal}}, newPool(t)); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
}
