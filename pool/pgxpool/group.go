package pgxpool

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// GroupConfig describes a [Group].
type GroupConfig struct {
	// MaxConns is the limit for all keys together. It is required.
	MaxConns int
	// Configure says where a key's connections go. It is required. It runs before each dial and before
	// [Config.BeforeConnect], on a copy of ConnConfig. An error fails the dial. If it changes Host or Port, the TLS name
	// and the fallbacks follow. It must not use the group: its dial already holds a part of the limit.
	Configure func(ctx context.Context, key string, c *pgx.ConnConfig) error
	// DropAfter is how long a key may go unused before the group forgets it. The default is 10 minutes.
	DropAfter time.Duration
}

// A Group keeps a pool for each key, such as a customer's database, under one overall limit. At that limit a busy
// key takes over the idle connections of others, and busy keys tend to equal shares. All its methods are safe for concurrent use.
type Group struct {
	core      *pool.Group[string, *session]
	config    *Config
	settled   settled
	configure func(context.Context, string, *pgx.ConnConfig) error
	// closed returns the pool that stands behind every key once the group is closed.
	closed func() *Pool
}

var _ pool.ManagedGroup = (*Group)(nil)

// NewGroup returns a group that has no connection yet. config has the settings of each key's pool, whose sizes stop at
// the group's limit. Like [NewWithConfig], it panics unless that came from [ParseConfig].
func NewGroup(ctx context.Context, config *Config, groupConfig GroupConfig) (*Group, error) {
	if err := config.checkParsed(); err != nil {
		return nil, err
	}
	switch {
	case groupConfig.MaxConns < 1:
		return nil, fmt.Errorf("pgxpool: the group's MaxConns is %d, and must be at least 1", groupConfig.MaxConns)
	case groupConfig.Configure == nil:
		return nil, errors.New("pgxpool: a group needs Configure, or every key would reach the same database")
	}
	limit := int32(min(groupConfig.MaxConns, pool.MaxSize))
	each := config.Copy().inForce()
	each.MaxConns, each.MaxCapacity = min(each.MaxConns, limit), min(each.MaxCapacity, limit)
	s, route, err := each.settle(ctx)
	if err != nil {
		return nil, err
	}
	g := &Group{config: each, settled: s, configure: groupConfig.Configure}
	g.closed = sync.OnceValue(g.newClosed)
	core := pool.GroupConfig[string, *session]{Route: route, MaxConns: groupConfig.MaxConns, DropAfter: groupConfig.DropAfter}
	g.core, err = pool.NewFrontGroup(core, func(key string, core *pool.Pool[*session]) pool.Front[*session] {
		return g.newRoute(ctx, key, core).asRoute()
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Pool returns the pool of a key. It is cheap to call for each request. The result may also be kept:
// it still works after the group has dropped the key as unused, and its counts then start again.
func (g *Group) Pool(key string) *Pool {
	route, err := g.core.Route(key)
	if err != nil {
		return g.newStandIn(key, g.configOf(key))
	}
	return route.(*Pool).public
}

func (g *Group) live(key string) *Pool {
	route, err := g.core.Route(key)
	if err != nil {
		return g.closed()
	}
	return route.(*Pool)
}

// readyPause lies between two tries of ready.
const readyPause = 100 * time.Millisecond

// ready borrows a connection, unless the key has one out. The core's Ready dials only while the group has
// room to spare, and the idle connections of other keys can take that up for good.
func (g *Group) ready(ctx context.Context, key string) error {
	var obstacle error
	for {
		if s := g.live(key).core.Stats(); s.ActiveConnections > 0 && s.Circuit != wm.CircuitOpen {
			return nil
		}
		lease, err := g.core.Acquire(ctx, key)
		if err == nil {
			lease.Release()
			return nil
		}
		if errors.Is(err, pool.ErrClosed) {
			return err
		}
		if obstacle == nil || ctx.Err() == nil {
			obstacle = err
		}
		select {
		case <-time.After(readyPause):
		case <-ctx.Done():
			return fmt.Errorf("pgxpool: not ready: %w: %w", ctx.Err(), obstacle)
		}
	}
}

func (g *Group) newRoute(ctx context.Context, key string, core *pool.Pool[*session]) *Pool {
	config := g.configOf(key)
	p := newPool(ctx, config, g.settled, connectByConfig(config), 0)
	p.public = g.newStandIn(key, config)
	p.attach(core)
	return p
}

// asRoute makes the pool a part of a group or a cluster, and returns what the core's group needs of it.
func (p *Pool) asRoute() pool.Front[*session] {
	p.isPart = true
	return pool.Front[*session]{Managed: p, Dial: p.dialer.open, Closing: p.recovery.Stop}
}

// newStandIn returns the pool that the program gets. It keeps nothing of a route alive.
func (g *Group) newStandIn(key string, config *Config) *Pool {
	p := &Pool{settled: g.settled, config: config, isPart: true, group: g, key: key}
	p.public = p
	return p
}

func (g *Group) newClosed() *Pool {
	p := newPool(context.Background(), g.config, g.settled, nil, 0)
	core, _ := pool.New(pool.Config[*session]{ // These settings are valid.
		Name: g.config.Name, MaxConns: int(g.config.MaxConns), Dial: p.dialer.open, Close: (*session).close,
	})
	p.attach(core)
	p.Close()
	return p
}

// configOf returns the settings of a key's pool, with Configure as a part of BeforeConnect.
func (g *Group) configOf(key string) *Config {
	config := *g.config
	config.BeforeConnect = func(ctx context.Context, c *pgx.ConnConfig) error {
		before := planOf(&c.Config)
		if err := g.configure(ctx, key, c); err != nil {
			return err
		}
		before.followHost(&c.Config)
		if next := g.config.BeforeConnect; next != nil {
			if err := next(ctx, c); err != nil {
				return err
			}
		}
		return before.checkTLS(&c.Config, g.config.source)
	}
	return &config
}

// Close is [Pool.Close] for all keys.
func (g *Group) Close() { g.core.Close() }

// Shutdown is [Pool.Shutdown] for all keys.
func (g *Group) Shutdown(ctx context.Context) error { return g.core.Shutdown(ctx) }

// Stats is [pool.Group.Stats].
func (g *Group) Stats() pool.Stats { return g.core.Stats() }

// Pools is [pool.Group.Pools].
func (g *Group) Pools() iter.Seq[pool.Managed] { return g.core.Pools() }

// Observe is [pool.Group.Observe].
func (g *Group) Observe(o pool.Observer) (stop func()) { return g.core.Observe(o) }

// Listen is [pool.Group.Listen].
func (g *Group) Listen(listener func(wm.Event)) (stop func()) { return g.core.Listen(listener) }
