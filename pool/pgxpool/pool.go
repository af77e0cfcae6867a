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

	"github.com/jackc/pgx/v5"
	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/pgfault"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/pipeline"
)

// A Pool lends PostgreSQL connections. All its methods are safe for concurrent use.
type Pool struct {
	// A pool that [Group.Pool] returns has no core. It stands for whichever pool its key has at the time: see live.
	core *pool.Pool[*session]
	// isDirect says that Acquire needs nothing but the core.
	isDirect bool
	settled

	config   *Config
	dialer   dialer
	recovery *pgfault.Recovery

	isPart bool // of a group or a cluster, which alone can close it
	group  *Group
	key    string
	public *Pool // the one that the program knows: itself, or the one that stands for it

	pipelines     func() *pipeline.Common // It makes that at its first call.
	pipelinedOnce sync.Once
	pipelined     atomic.Pointer[Pipelined]
}

// settled is what a pool takes from its Config at the start. The program may change that afterwards.
type settled struct {
	acquireTracer AcquireTracer
	releaseTracer ReleaseTracer
	keepOnCancel  bool
	hasLoanHook   bool
	afterConnect  func(context.Context, *pgx.Conn) error
	beforeClose   func(*pgx.Conn)
	// These are the sizes as the user gave them, which may be above the core's ceiling.
	maxConns, maxCapacity int32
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
	if err := config.checkParsed(); err != nil {
		return nil, err
	}
	return start(ctx, config, connectByConfig(config), 0)
}

func (c *Config) checkParsed() error {
	if !c.parsed {
		panic("config must be created by ParseConfig")
	}
	for _, key := range slices.Sorted(maps.Keys(c.ConnConfig.RuntimeParams)) {
		if err := c.source.checkServerParameter(key); err != nil {
			return fmt.Errorf("pgxpool: %w", err)
		}
	}
	return nil
}

func start(ctx context.Context, given *Config, connect connector, dialTimeout time.Duration) (*Pool, error) {
	s, coreConfig, err := given.inForce().settle(ctx)
	if err != nil {
		return nil, err
	}
	p := newPool(ctx, given, s, connect, dialTimeout)
	coreConfig.Dial = p.dialer.open
	core, err := pool.New(coreConfig)
	if err != nil {
		return nil, err
	}
	p.attach(core)
	return p, nil
}

// settle checks c, and returns what a pool keeps of it. The core's Config still needs its Dial.
func (c *Config) settle(ctx context.Context) (s settled, core pool.Config[*session], err error) {
	err = cmp.Or(c.checkRequired(), c.checkCapacity())
	if err == nil {
		s.acquireTracer, s.releaseTracer, err = findTracers(ctx, c)
	}
	if err != nil {
		return s, core, fmt.Errorf("pgxpool: %w", err)
	}
	core = c.coreConfig(ctx)
	s.keepOnCancel, s.hasLoanHook = c.KeepOnCancel, core.Prepare != nil || core.AfterRelease != nil
	s.afterConnect, s.beforeClose = c.AfterConnect, c.BeforeClose
	s.maxConns, s.maxCapacity = c.MaxConns, cmp.Or(c.MaxCapacity, c.MaxConns)
	return s, core, nil
}

// newPool returns a pool that can dial, and has yet to be attached to its core.
func newPool(ctx context.Context, config *Config, s settled, connect connector, dialTimeout time.Duration) *Pool {
	p := &Pool{isDirect: s.acquireTracer == nil, settled: s, config: config, recovery: pgfault.NewRecovery()}
	p.public, p.dialer = p, dialer{p, connect, dialTimeout}
	p.pipelines = sync.OnceValue(func() *pipeline.Common { return pipeline.NewCommon(p.logger) })
	p.recovery.CanMeetTarget = func(running context.Context) bool { return p.dialer.canMeetTarget(ctx, running) }
	return p
}

func (p *Pool) attach(core *pool.Pool[*session]) {
	p.core = core
	p.recovery.Attach(core.Driver(), core.Stats)
}

// live returns the pool that has the core.
func (p *Pool) live() *Pool {
	if p.group != nil {
		return p.group.live(p.key)
	}
	return p
}

// Acquire lends a connection, which the caller must Release. A cancellation is
// returned as it is; the pool's own refusals are a [*pool.Error].
func (p *Pool) Acquire(ctx context.Context) (c *Conn, err error) {
	var lease pool.Lease[*session]
	switch {
	case p.isDirect:
		lease, err = p.core.Acquire(ctx)
	case p.acquireTracer != nil:
		return p.acquireTraced(ctx)
	default:
		lease, err = p.lease(ctx)
	}
	if err != nil {
		return nil, translateError(err)
	}
	return newConn(lease), nil
}

func (p *Pool) lease(ctx context.Context) (pool.Lease[*session], error) {
	if p.group != nil {
		return p.group.core.Acquire(ctx, p.key)
	}
	return p.core.Acquire(ctx)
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
	leases := p.live().core.AcquireIdle(ctx)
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
func (p *Pool) Reset() { p.live().core.Reset() }

// Ready waits until the pool's minimum is open, or one connection if it has none: see [pool.Pool.Ready].
// A pool of a [Group] waits for one connection only.
func (p *Pool) Ready(ctx context.Context) error {
	if public := p.public; public.group != nil {
		return translateError(public.group.ready(ctx, public.key))
	}
	return translateError(p.core.Ready(ctx))
}

// Inspector returns the means to see who holds the pool's connections, and why it is in trouble.
func (p *Pool) Inspector() *pool.Inspector { return p.live().core.Inspector() }

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed, and the cancel requests of
// interrupted statements are out. It can be called again.
//
// A pool of a [Group] or a [Cluster] has other users, and closes with that. For it, Close is Reset.
func (p *Pool) Close() {
	_ = p.Shutdown(context.Background()) // It fails only when its context ends.
}

// Shutdown is Close with a deadline. If ctx ends first it returns a
// [*pool.ShutdownError], and what is still out is closed when it comes back.
func (p *Pool) Shutdown(ctx context.Context) error {
	if p.isPart {
		p.Reset()
		return nil
	}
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
