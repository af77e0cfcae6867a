package pgxpool

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/local"
	"github.com/tidemark-pool/tidemark/pool/pgxpool/internal/topology"
	"github.com/tidemark-pool/tidemark/wm"
)

// ErrNoPrimary is in the chain of a [Cluster]'s error when no host is a primary, or more than one is.
// The error's text says what each host is.
var ErrNoPrimary = topology.ErrNoPrimary

// A Cluster is a primary and its streaming replicas. It learns their roles and watches them, and it only routes:
// it elects and promotes nobody. All its methods are safe for concurrent use. docs/replicas.md has the details.
type Cluster struct {
	// Each host has a route for its reads as a replica. One more has the primary's connections, wherever that is.
	routes   *pool.Group[string, *session]
	primary  *Pool
	hosts    []*clusterHost
	topology *topology.Topology
}

var _ pool.ManagedCluster = (*Cluster)(nil)

const primaryRoute = "primary"

// NewCluster returns a cluster of the hosts of config, in any order, without waiting for any. The sizes in config are for each
// host, which also gets one connection for the cluster's polls. target_session_attrs is ignored. Like [NewWithConfig], it panics
// unless config came from [ParseConfig].
func NewCluster(ctx context.Context, config *Config) (_ *Cluster, err error) {
	if err := config.checkParsed(); err != nil {
		return nil, err
	}
	ctx, config = local.Without(ctx), config.Copy()
	if isTargetCheck(config.ConnConfig.ValidateConnect) {
		config.ConnConfig.ValidateConnect = nil
	}
	s, route, err := config.inForce().settle(ctx)
	if err != nil {
		return nil, err
	}

	c := &Cluster{hosts: hostsOf(config)}
	c.primary = newPool(ctx, config, s, c.connectToPrimary, 0)
	fronts := map[string]pool.Front[*session]{primaryRoute: c.primary.asPartOfCluster(nil)}
	watched := make([]topology.Host, len(c.hosts))
	for i, h := range c.hosts {
		h.reads = newPool(ctx, h.config, s, connectByConfig(h.config), 0)
		fronts[h.name], watched[i] = h.reads.asPartOfCluster(topology.ErrNotPolled), h
	}
	logger := cmp.Or(config.Logger, slog.Default()).With("pool", config.Name)
	c.topology = topology.New(ctx, watched, logger, func() { c.primary.core.Driver().ResetOpen() })

	// The primary's own host has no use for its route, so this limit leaves each host all of its own.
	limit := len(c.hosts) * max(route.MaxConns, route.MaxCapacity)
	group := pool.GroupConfig[string, *session]{Route: route, MaxConns: limit, DropAfter: forever}
	c.routes, err = pool.NewFrontGroup(group, func(name string, core *pool.Pool[*session]) pool.Front[*session] {
		fronts[name].Managed.(*Pool).attach(core)
		return fronts[name]
	})
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (p *Pool) asPartOfCluster(suspended error) pool.Front[*session] {
	p.pipelines().HasReaders = true
	front := p.asRoute()
	front.Suspended = suspended
	return front
}

func (c *Cluster) start(ctx context.Context) error {
	if _, err := c.routes.Route(primaryRoute); err != nil {
		return err
	}
	for _, h := range c.hosts {
		if _, err := c.routes.Route(h.name); err != nil {
			return err
		}
		if err := h.openPolls(ctx); err != nil {
			return err
		}
	}
	c.topology.Start()
	return nil
}

// Primary returns the pool for writes. Its connections go to whichever host is the primary.
func (c *Cluster) Primary() *Pool { return c.primary }

// Reader returns a reader that sees all that was committed maxLag before each of its calls, by any process.
// With zero, or less, that is all that was committed before the call. It needs no closing.
func (c *Cluster) Reader(maxLag time.Duration) *Reader {
	return &Reader{cluster: c, maxLag: max(0, maxLag)}
}

// Close is [Pool.Close] for all hosts.
func (c *Cluster) Close() {
	_ = c.Shutdown(context.Background()) // It fails only when its context ends.
}

// Shutdown is [Pool.Shutdown] for all hosts.
func (c *Cluster) Shutdown(ctx context.Context) error {
	c.topology.Stop()
	err := c.routes.Shutdown(ctx)
	for _, h := range c.hosts {
		if h.polls != nil {
			err = cmp.Or(err, h.polls.Shutdown(ctx))
		}
	}
	if err == nil {
		c.topology.Wait()
	}
	return err
}

// Hosts returns the role, the lag and the share of the reads of each host.
func (c *Cluster) Hosts() []pool.Host { return c.topology.Hosts() }

// Stats is [pool.Group.Stats]. It leaves out the connections for polls.
func (c *Cluster) Stats() pool.Stats { return c.routes.Stats() }

// Pools yields the primary's pool, and then that of each other host.
func (c *Cluster) Pools() iter.Seq[pool.Managed] {
	return func(yield func(pool.Managed) bool) {
		primary, more := c.topology.Followed(), yield(c.primary)
		for i := 0; more && i < len(c.hosts); i++ {
			more = i == primary || yield(c.hosts[i].reads)
		}
	}
}

// Observe is [pool.Group.Observe].
func (c *Cluster) Observe(o pool.Observer) (stop func()) { return c.routes.Observe(o) }

// Listen is [pool.Group.Listen].
func (c *Cluster) Listen(listener func(wm.Event)) (stop func()) { return c.routes.Listen(listener) }
