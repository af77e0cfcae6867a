package pgxpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// A Pool lends PostgreSQL connections. All its methods are safe for concurrent use.
type Pool struct {
	core          *pool.Pool[*session]
	acquireTracer AcquireTracer
	releaseTracer ReleaseTracer
	keepOnCancel  bool
	hasLoanHook   bool // as the core was told: the program may change its Config afterwards

	config *Config
	// These are the sizes as the user gave them, which may be above the core's ceiling.
	maxConns, maxCapacity int32
	recovery              *pgfault.Recovery

	pipelines     func() *pipeline.Common // It makes that at its first call.
	pipelinedOnce sync.Once
	pipelined     atomic.Pointer[Pipelined]
}

// New is [ParseConfig] and [NewWithConfig].
func New(ctx context.Context, connString string) (*Pool, error) {
	config, err := ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return NewWithConfig(ctx, config)
}

// NewWithConfig returns a pool without waiting for a connection: use Ping to see
// whether the server answers. Background dials get the values of ctx, whose
// cancellation has no effect. It panics unless config came from [ParseConfig].
func NewWithConfig(ctx context.Context, config *Config) (*Pool, error) {
	if !config.parsed {
		panic("config must be created by ParseConfig")
	}
	for _, key := range slices.Sorted(maps.Keys(config.ConnConfig.RuntimeParams)) {
		if err := config.source.checkServerParameter(key); err != nil {
			return nil, fmt.Errorf("pgxpool: %w", err)
		}
	}
	return start(ctx, config, connectByConfig(config), 0)
}

func start(ctx context.Context, given *Config, connect connector, dialTimeout time.Duration) (*Pool, error) {
	c := given.inForce()
	p := &Pool{config: given, keepOnCancel: c.KeepOnCancel, maxConns: c.MaxConns, maxCapacity: cmp.Or(c.MaxCapacity, c.MaxConns)}
	p.recovery = pgfault.NewRecovery()
	p.pipelines = sync.OnceValue(func() *pipeline.Common { return pipeline.NewCommon(p.logger) })
	err := cmp.Or(c.checkRequired(), c.checkCapacity())
	if err == nil {
		p.acquireTracer, p.releaseTracer, err = findTracers(ctx, c)
	}
	if err != nil {
		return nil, fmt.Errorf("pgxpool: %w", err)
	}

	d := &dialer{owner: p, connect: connect, timeout: dialTimeout, afterConnect: c.AfterConnect, beforeClose: c.BeforeClose}
	core := c.coreConfig(ctx)
	p.hasLoanHook = core.Prepare != nil || core.AfterRelease != nil
	core.Dial, core.Close = d.open, d.close
	p.recovery.CanMeetTarget = func(running context.Context) bool { return d.canMeetTarget(ctx, running) }
	if p.core, err = pool.New(core); err != nil {
		return nil, err
	}
	p.recovery.Attach(p.core.Driver(), p.core.Stats)
	return p, nil
}

// Acquire lends a connection, which the caller must Release. A cancellation is
// returned as it is; the pool's own refusals are a [*pool.Error].
func (p *Pool) Acquire(ctx context.Context) (c *Conn, err error) {
	if p.acquireTracer != nil {
		return p.acquireTraced(ctx)
	}
	lease, err := p.core.Acquire(ctx)
	if err != nil {
		return nil, translateError(err)
	}
	return newConn(lease), nil
}

// AcquireFunc lends a connection for the length of f, and returns f's error.
// Only the wait for the connection is subject to ctx.
func (p *Pool) AcquireFunc(ctx context.Context, f func(*Conn) error) error {
	c, err := p.Acquire(ctx)
	if err != nil {
		return err
	}
	defer c.Release()
	return f(c)
}

// AcquireAllIdle lends every idle connection, for a caller's own checks. It is not counted in [Stat].
func (p *Pool) AcquireAllIdle(ctx context.Context) []*Conn {
	leases := p.core.AcquireIdle(ctx)
	conns := make([]*Conn, 0, len(leases))
	for _, lease := range leases {
		conns = append(conns, newConn(lease))
	}
	return conns
}

// Config returns a copy of the pool's settings.
func (p *Pool) Config() *Config { return p.config.Copy() }

// Reset closes every connection but leaves the pool open: idle ones now, the
// others when they come back.
func (p *Pool) Reset() { p.core.Reset() }

// Ready waits until the pool's minimum is open, or one connection if it has none: see [pool.Pool.Ready].
func (p *Pool) Ready(ctx context.Context) error { return translateError(p.core.Ready(ctx)) }

// Inspector returns the means to see who holds the pool's connections, and why it is in trouble.
func (p *Pool) Inspector() *pool.Inspector { return p.core.Inspector() }

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed, and the cancel requests of
// interrupted statements are out. It can be called again.
func (p *Pool) Close() {
	p.recovery.Stop()
	p.core.Close()
}

// Shutdown is Close with a deadline. If ctx ends first it returns a
// [*pool.ShutdownError], and what is still out is closed when it comes back.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.recovery.Stop()
	return p.core.Shutdown(ctx)
}

// A closedError matches both the core's error and the one that pgx's pool returns when it is closed.
type closedError struct{ cause error }

func (e closedError) Error() string   { return puddle.ErrClosedPool.Error() }
func (e closedError) Unwrap() []error { return []error{e.cause, puddle.ErrClosedPool} }

func translateError(err error) error {
	if errors.Is(err, pool.ErrClosed) {
		return closedError{err}
	}
	return err
}
