package pgxpool

import (
	"context"

	upstream "github.com/jackc/pgx/v5/pgxpool"
)

// An AcquireTracer that is set as ConnConfig.Tracer sees every Acquire. So does a
// tracer that implements the interface of this name in pgx's pool.
type AcquireTracer interface {
	// TraceAcquireStart returns the context for the rest of the Acquire, and for TraceAcquireEnd.
	TraceAcquireStart(ctx context.Context, pool *Pool, data TraceAcquireStartData) context.Context
	TraceAcquireEnd(ctx context.Context, pool *Pool, data TraceAcquireEndData)
}

// A ReleaseTracer that is set as ConnConfig.Tracer sees every Release as it begins.
// So does a tracer that implements the interface of this name in pgx's pool.
type ReleaseTracer interface {
	TraceRelease(pool *Pool, data TraceReleaseData)
}

type (
	// TraceAcquireStartData is empty.
	TraceAcquireStartData = upstream.TraceAcquireStartData
	// TraceAcquireEndData holds the connection or the error.
	TraceAcquireEndData = upstream.TraceAcquireEndData
	// TraceReleaseData holds the connection.
	TraceReleaseData = upstream.TraceReleaseData
)

func (p *Pool) acquireTraced(ctx context.Context) (*Conn, error) {
	ctx = p.acquireTracer.TraceAcquireStart(ctx, p, TraceAcquireStartData{})
	var end TraceAcquireEndData
	defer func() { p.acquireTracer.TraceAcquireEnd(ctx, p, end) }() // also if a hook panics
	lease, err := p.core.Acquire(ctx)
	if err != nil {
		end.Err = translateError(err)
		return nil, end.Err
	}
	end.Conn = lease.Value().conn
	return handle(lease), nil
}

func findTracers(ctx context.Context, c *Config) (AcquireTracer, ReleaseTracer, error) {
	tracer := c.ConnConfig.Tracer
	acquire, _ := tracer.(AcquireTracer)
	release, _ := tracer.(ReleaseTracer)
	var bridge tracerBridge
	if bridge.acquire, _ = tracer.(upstream.AcquireTracer); bridge.acquire != nil {
		acquire = &bridge
	}
	if bridge.release, _ = tracer.(upstream.ReleaseTracer); bridge.release != nil {
		release = &bridge
	}
	var err error
	if bridge.acquire != nil || bridge.release != nil {
		bridge.standIn, err = newStandIn(ctx, c)
	}
	return acquire, release, err
}

// A tracerBridge calls a tracer that was written for pgx's pool.
type tracerBridge struct {
	acquire upstream.AcquireTracer
	release upstream.ReleaseTracer
	standIn *upstream.Pool
}

func (b *tracerBridge) TraceAcquireStart(ctx context.Context, _ *Pool, data TraceAcquireStartData) context.Context {
	return b.acquire.TraceAcquireStart(ctx, b.standIn, data)
}

func (b *tracerBridge) TraceAcquireEnd(ctx context.Context, _ *Pool, data TraceAcquireEndData) {
	b.acquire.TraceAcquireEnd(ctx, b.standIn, data)
}

func (b *tracerBridge) TraceRelease(_ *Pool, data TraceReleaseData) {
	b.release.TraceRelease(b.standIn, data)
}

// newStandIn returns a closed pgx pool whose Config has the settings of c.
func newStandIn(ctx context.Context, c *Config) (*upstream.Pool, error) {
	// Only parsing makes a Config that the constructor accepts. What it finds is replaced.
	seed := "sslmode=disable"
	if c.parsed {
		_, seed = c.source.split()
	}
	config, err := upstream.ParseConfig(seed)
	if err != nil {
		return nil, c.source.parseError(err)
	}
	config.ConnConfig = c.ConnConfig.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = c.MaxConns, 0, 0
	config.MaxConnLifetime, config.MaxConnLifetimeJitter = c.MaxConnLifetime, c.MaxConnLifetimeJitter
	config.MaxConnIdleTime, config.HealthCheckPeriod, config.PingTimeout = c.MaxConnIdleTime, c.HealthCheckPeriod, c.PingTimeout
	standIn, err := upstream.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	standIn.Close()
	// Any earlier, and it would have dialled for them.
	config.MinConns, config.MinIdleConns = c.MinConns, c.MinIdleConns
	return standIn, nil
}
