package dashboard_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

type fakeCluster struct {
	group
	hosts []pool.Host
}

func (c fakeCluster) Hosts() []pool.Host { return c.hosts }

func TestTheTopLineNamesWhatIsWrongWithAClustersHosts(t *testing.T) {
	unfit := errors.New("unfit")
	primary := func(name string, err error) pool.Host { return pool.Host{Name: name, Role: pool.RolePrimary, Err: err} }
	replica, down := pool.Host{Name: "r", Role: pool.RoleReplica}, pool.Host{Name: "down", Role: pool.RoleUnknown, Err: unfit}
	for _, c := range []struct {
		hosts        []pool.Host
		failingRoute string
		level, says  string
	}{
		{[]pool.Host{primary("a", nil), replica}, "", "ok", "Nothing is wrong."},
		{[]pool.Host{down, replica}, "writes-down", "trouble", "rpc: It has no primary, so writes fail."},
		{[]pool.Host{primary("a", unfit), primary("b", unfit), replica}, "", "trouble", "rpc: It has 2 primaries: a and b."},
		{[]pool.Host{primary("a", unfit), replica}, "", "trouble", "no primary to rely on: a claims"},
		{[]pool.Host{primary("a", nil), primary("alias", unfit)}, "", "warning", "1 of 2 hosts out of use: alias."},
		{[]pool.Host{primary("a", nil), down, replica}, "down", "warning", "1 of 3 hosts out of use: down."},
		{[]pool.Host{primary("a", nil), down}, "writes-down", "trouble", "out of use: down. Look at 1 of 1 route, first at writes-down."},
	} {
		withPool(t, config{}, func(r *rig) {
			g := r.newGroup(config{}, 10, 0)
			r.watch(dashboard.Config{Groups: []dashboard.Group{fakeCluster{g, c.hosts}}})
			if c.failingRoute != "" {
				_, _ = g.Acquire(r.Context(), c.failingRoute)
			}
			s := r.state("")
			r.equal("the level for "+c.says, s.Level, c.level)
			r.contains(s.Summary, c.says)
		})
	}
}

func TestAClosedClusterIsNamed(t *testing.T) {
	withGroup(t, 1, nil, func(r *rig, g group) {
		r.watch(dashboard.Config{Groups: []dashboard.Group{fakeCluster{g, []pool.Host{{Name: "a", Role: pool.RolePrimary}}}}})
		g.Close()
		r.equal("the cause", r.cause(), "closed")
	})
}

func TestEachHostIsShownWithoutItsSecrets(t *testing.T) {
	withPool(t, config{}, func(r *rig) {
		g := r.newGroup(config{}, 10, 0)
		r.watch(dashboard.Config{Groups: []dashboard.Group{g, fakeCluster{g, []pool.Host{
			{Name: "a:5432", Role: pool.RoleReplica, Lag: 1500 * time.Millisecond, Share: 0.75},
			{Name: "b:5432", Role: pool.RoleUnknown, Err: errors.New("refused password=hunter2")},
		}}}})
		pools := r.state("").Pools
		r.equal("the hosts of a plain group", len(pools[0].Hosts), 0)
		r.equal("the hosts", fmt.Sprint(pools[1].Hosts), "[{a:5432 replica  1.5 0.75 true} {b:5432 unknown refused password=xxxxx 0 0 false}]")
	})
}
