package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/puzpuzpuz/xsync/v3"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/quota"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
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
	routes *xsync.MapOf[K, groupEntry[T]]
	cfg    GroupConfig[K, T]
	wrap   func(K, *Pool[T]) Front[T]
	env    *environment
	quota  *quota.Quota
	clock  clock.Clock

	// mu guards the coming and going of routes. It is taken before a pool's.
	mu        sync.Mutex
	closed    bool
	observers []*Observer
	dropped   Stats // of the routes that have been dropped
	pruner    clock.Alarm
}

// ManagedGroup is what every group offers to operators and to metrics, whatever its types.
type ManagedGroup interface {
	// Stats adds up the routes.
	Stats() Stats
	// Pools yields the pools of the routes that exist.
	Pools() iter.Seq[Managed]
	// Observe and Listen cover all routes, present and future, until stop is called.
	Observe(o Observer) (stop func())
	Listen(listener func(wm.Event)) (stop func())
}

var _ ManagedGroup = (*Group[string, struct{}])(nil)

// A groupEntry is one route. Apart from a prefetch, the group uses the pool as any user would, and member for the rest.
// With a string as its key an entry takes 32 bytes, so it never straddles two cache lines.
type groupEntry[T any] struct {
	pool   *Pool[T] // saves Acquire a cache miss on member
	member *route[T]
}

// NewGroup returns a group with no routes yet. Its error names the field of cfg that is wrong.
func NewGroup[K comparable, T any](cfg GroupConfig[K, T]) (*Group[K, T], error) {
	dial := cfg.Dial
	if dial == nil || cfg.Route.Dial != nil {
		return nil, errors.New("pool: a group needs Dial, which takes the route, and no Route.Dial")
	}
	return NewFrontGroup(cfg, func(route K, p *Pool[T]) Front[T] {
		return Front[T]{Managed: p, Dial: func(ctx context.Context) (T, error) { return dial(ctx, route) }}
	})
}

// A Front is a front end's wrapper of one route's pool. It is for Tidemark's own front ends.
type Front[T any] struct {
	// Managed stands for the route in the group's methods.
	Managed
	Dial func(context.Context) (T, error)
	// Suspended, if set, starts the pool as after [DriverControls.Suspend].
	Suspended error
	// Closing, if set, is called when the route is dropped or its group is closed. It must not call the group.
	Closing func()
}

// NewFrontGroup is [NewGroup] with wrap in place of cfg.Dial. That is called for each new route before its pool
// starts, and must not call the group. It is for Tidemark's own front ends.
func NewFrontGroup[K comparable, T any](cfg GroupConfig[K, T], wrap func(route K, p *Pool[T]) Front[T]) (*Group[K, T], error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	g := &Group[K, T]{
		routes: xsync.NewMapOf[K, groupEntry[T]](),
		cfg:    cfg,
		wrap:   wrap,
		env:    newEnvironment(cfg.Route),
		quota:  quota.New(cfg.MaxConns),
		clock:  clock.New(),
	}
	g.pruner.Func = g.prune
	// This pool is thrown away. It is built so that a wrong setting is reported here, not by the first Acquire.
	if _, err := build(&cfg.Route, "", nil, g.env); err != nil {
		return nil, err
	}
	return g, nil
}

func (c GroupConfig[K, T]) resolved() (GroupConfig[K, T], error) {
	if c.Route.MaxConns == c.Route.preset.MaxConns { // A preset gives way to the group's limit.
		c.Route.MaxConns = min(c.Route.MaxConns, c.MaxConns)
	}
	switch {
	case c.MaxConns < 1:
		return c, fmt.Errorf("pool: the group's MaxConns is %d, and must be at least 1", c.MaxConns)
	case c.Route.MaxConns > c.MaxConns:
		return c, fmt.Errorf("pool: Route.MaxConns (%d) is above the group's MaxConns (%d)", c.Route.MaxConns, c.MaxConns)
	}
	if err := setting.NotNegative("DropAfter", c.DropAfter); err != nil {
		return c, fmt.Errorf("pool: %w", err)
	}
	c.DropAfter = cmp.Or(c.DropAfter, 10*time.Minute)
	c.Route.MaxConns = cmp.Or(c.Route.MaxConns, min(c.MaxConns, cmp.Or(c.Route.MaxCapacity, MaxSize)))
	c.Route.Dial = func(context.Context) (none T, _ error) { return none, errors.ErrUnsupported } // Each route has its own.
	var err error
	c.Route, err = c.Route.resolved()
	return c, err
}

// Acquire is [Pool.Acquire] on the route's pool.
func (g *Group[K, T]) Acquire(ctx context.Context, route K) (Lease[T], error) {
	r, ok := g.routes.Load(route)
	for ; ; ok = false {
		if !ok {
			var err error
			if r, err = g.open(route); err != nil {
				return Lease[T]{}, err
			}
		}
		r.pool.slots.Prefetch() // Among thousands of routes, most of the time goes on cache misses.
		// If the route was dropped during this call, the loop opens it again.
		if l, err := r.pool.Acquire(ctx); err == nil || !r.member.isClosed() {
			return l, err
		}
	}
}

// Route returns the route's pool, to read or steer it, and makes it if need be.
// Once the route has been dropped, its methods return [ErrClosed].
func (g *Group[K, T]) Route(route K) (Managed, error) {
	if r, ok := g.routes.Load(route); ok && !r.member.isClosed() {
		return r.member.front, nil
	}
	r, err := g.open(route)
	if err != nil {
		return nil, err
	}
	return r.member.front, nil
}

// Routes yields the routes that exist.
func (g *Group[K, T]) Routes() iter.Seq2[K, Managed] {
	return func(yield func(K, Managed) bool) {
		g.routes.Range(func(route K, r groupEntry[T]) bool { return yield(route, r.member.front) })
	}
}

// open returns the route's entry, and makes it if need be.
func (g *Group[K, T]) open(route K) (groupEntry[T], error) {
	name := routeName(g.cfg.Route.Name, route)

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return groupEntry[T]{}, &Error{kind: ErrClosed}
	}
	if r, ok := g.routes.Load(route); ok {
		return r, nil
	}
	p, err := build(&g.cfg.Route, name, nil, g.env)
	if err != nil {
		return groupEntry[T]{}, err
	}
	now := g.clock.Now()
	r := newRoute(p, g.wrap(route, p), g.quota, g.observers, now)
	g.routes.Store(route, r)
	g.schedulePrune(now)
	return r, nil
}

// prunesPerDropAfter is how often the group looks for unused routes, within each DropAfter.
const prunesPerDropAfter = 8

func (g *Group[K, T]) schedulePrune(now clock.Instant) {
	g.pruner.Set(now, clock.After(now, max(g.cfg.DropAfter/prunesPerDropAfter, time.Millisecond)))
}

// prune drops the routes that have been unused for DropAfter.
func (g *Group[K, T]) prune() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pruner.Clear()
	if g.closed {
		return
	}
	now := g.clock.Now()
	for route, r := range g.routes.Range {
		if r.member.closeIfUnused(now, g.cfg.DropAfter) {
			g.routes.Delete(route)
			g.dropped.add(r.member.front.Stats())
			r.member.tellFront()
		}
	}
	if g.routes.Size() > 0 {
		g.schedulePrune(now)
	}
}

// Observe is [Pool.Observe] for all routes, present and future.
func (g *Group[K, T]) Observe(o Observer) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.observers = append(g.observers, &o)
	for _, r := range g.routes.Range {
		r.member.addObserver(&o)
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.observers = without(g.observers, &o)
		for _, r := range g.routes.Range {
			r.member.removeObserver(&o)
		}
	}
}

// Close is [Pool.Close] for all routes.
func (g *Group[K, T]) Close() {
	_ = g.Shutdown(context.Background()) // fails only when its context ends
}

// Shutdown is [Pool.Shutdown] for all routes.
func (g *Group[K, T]) Shutdown(ctx context.Context) error {
	// Every route stops lending before the group waits for any.
	g.mu.Lock()
	g.closed = true
	g.pruner.Clear()
	for _, r := range g.routes.Range {
		r.member.tellFront()
		r.member.beginClose()
	}
	g.mu.Unlock()

	var all ShutdownError
	for _, r := range g.routes.Range {
		if left := (*ShutdownError)(nil); errors.As(r.pool.Shutdown(ctx), &left) {
			all = ShutdownError{all.Out + left.Out, all.Pending + left.Pending, append(all.Holders, left.Holders...), left.cause}
		}
	}
	if all.cause == nil {
		return nil
	}
	return &all
}
