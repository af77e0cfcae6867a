package pgxpool

import (
	"context"

	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/pool"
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
	var (
		end   TraceAcquireEndData
		lease pool.Lease[*session]
		err   error
	)
	defer func() { // It runs also if a hook panics.
		traced := false
		defer func() {
			if !traced { // The tracer panicked, so the caller gets nothing to release.
				lease.Destroy()
			}
		}()
		p.acquireTracer.TraceAcquireEnd(ctx, p, end)
		traced = true
	}()

	lease, err = p.lease(ctx)
	if err != nil {
		end.Err = translateError(err)
		return nil, end.Err
	}
	end.Conn = lease.Value().conn
	return newConn(lease), nil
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

// parseStandInTemplate returns a Config that pgx's constructor accepts, or nil.
// All that the parser finds is replaced later, so its error is of no interest.
func parseStandInTemplate(connString string) *upstream.Config {
	template, err := upstream.ParseConfig(connString)
	if err != nil {
		return nil
	}
	return template
}

// newStandIn returns a closed pgx pool whose Config has the settings of c. It
// does not parse c's connection string, and no file or variable can make it fail.
func newStandIn(ctx context.Context, c *Config) (*upstream.Pool, error) {
	template := c.standInTemplate
	if template == nil {
		template = parseStandInTemplate("sslmode=disable")
	}
	if template == nil { // The PG variables are unusable for now. New2 does not read them.
		return closed(upstream.New2(ctx, "", upstream.Options{MaxConns: c.MaxConns}))
	}
	config := *template
	config.ConnConfig = c.ConnConfig.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns = c.MaxConns, 0, 0
	config.MaxConnLifetime, config.MaxConnLifetimeJitter = c.MaxConnLifetime, c.MaxConnLifetimeJitter
	config.MaxConnIdleTime, config.HealthCheckPeriod, config.PingTimeout = c.MaxConnIdleTime, c.HealthCheckPeriod, c.PingTimeout
	standIn, err := closed(upstream.NewWithConfig(ctx, &config))
	// The minimums are set last, because an open pool would dial for them.
	config.MinConns, config.MinIdleConns = c.MinConns, c.MinIdleConns
	return standIn, err
}

func closed(p *upstream.Pool, err error) (*upstream.Pool, error) {
	if err == nil {
		p.Close()
	}
	return p, err
}
