package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v3"
)

// GroupConfig describes a group of pools, one for each route of type K.
type GroupConfig[K comparable, T any] struct {
	// Dial opens a connection for a route.
	Dial func(ctx context.Context, route K) (T, error)
	// Route describes each route's pool, and must have no Dial of its own. Its
	// MaxConns is the cap for one route, and defaults to the overall one.
	Route Config[T]
	// MaxConns is the cap for all routes together. It is required.
	MaxConns int
	// DropAfter is how long a route may go unused before it is dropped, with its
	// connections. The default is 10 minutes. A route whose limit or breaker an
	// operator has set is kept.
	DropAfter time.Duration
}

// A Group keeps a pool for each route, made on first use, under one overall
// limit. At that limit a busy route takes over the idle capacity of others, and
// busy routes tend to equal shares. Each has its own watermarks and breaker.
type Group[K comparable, T any] struct {
	routes *xsync.MapOf[K, *Pool[T]]
	cfg    GroupConfig[K, T]
	env    *environment
	quota  *quota[T]
	clock  clock

	// mu guards the coming and going of routes. It is taken before a pool's.
	mu        sync.Mutex
	closed    bool
	observers []*Observer
	dropped   Totals
	pruner    alarm
}

// NewGroup returns a group with no routes yet. Its error names the field of cfg that is wrong.
func NewGroup[K comparable, T any](cfg GroupConfig[K, T]) (*Group[K, T], error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	g := &Group[K, T]{
		routes: xsync.NewMapOf[K, *Pool[T]](),
		cfg:    cfg,
		env:    newEnvironment(cfg.Route),
		quota:  newQuota[T](cfg.MaxConns),
		clock:  newClock(),
	}
	g.pruner.ring = g.prune
	// So that a setting at fault is reported here, not by the first Acquire.
	if _, err := build(cfg.Route, g.env); err != nil {
		return nil, err
	}
	return g, nil
}

func (c GroupConfig[K, T]) resolved() (GroupConfig[K, T], error) {
	switch {
	case c.Dial == nil || c.Route.Dial != nil:
		return c, errors.New("pool: a group needs Dial, which takes the route, and no Route.Dial")
	case c.MaxConns < 1:
		return c, fmt.Errorf("pool: the group's MaxConns is %d, and must be at least 1", c.MaxConns)
	case c.Route.MaxConns > c.MaxConns:
		return c, fmt.Errorf("pool: Route.MaxConns (%d) is above the group's MaxConns (%d)", c.Route.MaxConns, c.MaxConns)
	}
	if err := checkDuration("DropAfter", c.DropAfter); err != nil {
		return c, fmt.Errorf("pool: %w", err)
	}
	c.DropAfter = cmp.Or(c.DropAfter, 10*time.Minute)
	c.Route.MaxConns = cmp.Or(c.Route.MaxConns, min(c.MaxConns, cmp.Or(c.Route.MaxCapacity, MaxSize)))
	var someRoute K
	c.Route.Dial = c.dialer(someRoute)
	var err error
	c.Route, err = c.Route.resolved()
	return c, err
}

func (c *GroupConfig[K, T]) dialer(route K) func(context.Context) (T, error) {
	dial := c.Dial
	return func(ctx context.Context) (T, error) { return dial(ctx, route) }
}

// Acquire is [Pool.Acquire] on the route's pool.
func (g *Group[K, T]) Acquire(ctx context.Context, route K) (Lease[T], error) {
	p, ok := g.routes.Load(route)
	for ; ; ok = false {
		if !ok {
			var err error
			if p, err = g.open(route); err != nil {
				return Lease[T]{}, err
			}
		}
		// A pool that was dropped under this call sends it round again.
		if l, err := p.Acquire(ctx); err == nil || !p.gate.has(closed) {
			return l, err
		}
	}
}

// Route returns the route's pool, to read or steer it, and makes it if need be.
// Once the route has been dropped, its methods return [ErrClosed].
func (g *Group[K, T]) Route(route K) (Managed, error) {
	p, err := g.open(route)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Routes yields the routes that exist.
func (g *Group[K, T]) Routes() iter.Seq2[K, Managed] {
	return func(visit func(K, Managed) bool) {
		g.routes.Range(func(route K, p *Pool[T]) bool { return visit(route, p) })
	}
}

func (g *Group[K, T]) open(route K) (*Pool[T], error) {
	cfg := g.cfg.Route
	cfg.Dial, cfg.Name = g.cfg.dialer(route), routeName(cfg.Name, route)

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, &Error{kind: ErrClosed}
	}
	if p, ok := g.routes.Load(route); ok {
		return p, nil
	}
	p, err := build(cfg, g.env)
	if err != nil {
		return nil, err
	}
	now := g.clock.now()
	p.share = &share[T]{quota: g.quota, pool: p, usedAt: now}
	p.editObservers(func([]*Observer) []*Observer { return slices.Clone(g.observers) })
	p.rebalance()
	g.routes.Store(route, p)
	g.schedulePrune(now)
	return p, nil
}

// Observe is [Pool.Observe] for all routes, present and future.
func (g *Group[K, T]) Observe(o Observer) (stop func()) {
	return observe(o, func(edit func([]*Observer) []*Observer) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.observers = edit(g.observers)
		for _, p := range g.routes.Range {
			p.editObservers(edit)
		}
	})
}

// Close is [Pool.Close] for all routes.
func (g *Group[K, T]) Close() {
	_ = g.Shutdown(context.Background()) // fails only when its context ends
}

// Shutdown is [Pool.Shutdown] for all routes.
func (g *Group[K, T]) Shutdown(ctx context.Context) error {
	g.mu.Lock()
	g.closed = true
	g.pruner.clear()
	for _, p := range g.routes.Range {
		p.mu.Lock()
		p.beginClosing()
		p.unlock()
	}
	g.mu.Unlock()

	var all ShutdownError
	for _, p := range g.routes.Range {
		if left := (*ShutdownError)(nil); errors.As(p.Shutdown(ctx), &left) {
			all = ShutdownError{all.Out + left.Out, all.Pending + left.Pending, append(all.Holders, left.Holders...), left.cause}
		}
	}
	if all.cause == nil {
		return nil
	}
	return &all
}
