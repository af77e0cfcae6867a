//go:build explore

package main

import (
	"context"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/fuzz/explore/sched"
	"github.com/tidemark-pool/tidemark/pool"
)

var groupScenarios = []scenario{
	{"group/first-use", func() {
		g := newGroup(1, 1)
		g.play(g.routes[0].cycle, g.routes[0].keep)
	}, 1, 2},
	{"group/last-unit", func() {
		g := newGroup(1, 2)
		g.play(g.routes[0].cycle, g.routes[1].cycle)
	}, 1, 2},
	{"group/hand-over", func() {
		g := newGroup(1, 2)
		l := g.routes[0].hold(1)[0]
		g.play(oneOf(l.release, l.destroy), g.routes[1].keep)
	}, 1, 2},
	{"group/unit-cancel", func() {
		g := newGroup(1, 2)
		l := g.routes[0].hold(1)[0]
		keep, cancel := g.routes[1].cancellable()
		g.race(keep)
		g.play(l.destroy, cancel)
	}, 1, 2},
	{"group/borrow-drop", func() {
		g := newGroup(1, 1)
		g.routes[0].warm(1)
		for range oneOf(1, 2) {
			sched.Advance(dropAfter)
			g.settle()
		}
		sched.Advance(dropAfter)
		g.play(g.routes[0].keep)
	}, 1, 2},
	{"group/first-use-close", func() {
		g := newGroup(1, 1)
		g.play(g.routes[0].cycle, g.close)
	}, 1, 2},
}

const dropAfter = time.Minute

type groupRig struct {
	site
	group  *pool.Group[int, *conn]
	routes []*rig
}

// newGroup returns a group in which any one route may take the whole limit.
func newGroup(limit, routes int) *groupRig {
	g := &groupRig{site: site{limit: limit}}
	var err error
	g.group, err = pool.NewGroup(pool.GroupConfig[int, *conn]{
		Dial:      func(ctx context.Context, route int) (*conn, error) { return g.routes[route].dial(ctx) },
		Route:     complete(config{}),
		MaxConns:  limit,
		DropAfter: dropAfter,
	})
	must(err)
	for route := range routes {
		r := &rig{limit: limit, server: server{ceiling: limit, site: &g.site}}
		r.acquire = func(ctx context.Context) (pool.Lease[*conn], error) { return g.group.Acquire(ctx, route) }
		g.routes = append(g.routes, r)
	}
	return g
}

// starved reports whether a route waits beside a free unit, or beside another route's idle connection.
func (g *groupRig) starved() bool {
	spare := g.size < g.limit || slices.ContainsFunc(g.routes, func(r *rig) bool { return r.idle() > 0 })
	return spare && slices.ContainsFunc(g.routes, (*rig).starved)
}

func (g *groupRig) settle() { settle(g.starved, g.routes...) }

func (g *groupRig) race(threads ...func()) {
	for _, f := range threads {
		sched.Go(f)
	}
	sched.Race(g.settle)
}

func (g *groupRig) play(threads ...func()) {
	g.race(threads...)
	g.healed = true
	g.releaseAll()
	if r := g.routes[0]; !r.closing {
		for range g.limit {
			sched.Go(r.keep)
		}
		g.settle()
		require(len(r.loans) == g.limit, "a route alone got %d connections of %d", len(r.loans), g.limit)
		g.releaseAll()
	}
	sched.Go(g.close)
	g.settle()
	requireNothingLeft()
}

func (g *groupRig) releaseAll() {
	for {
		i := slices.IndexFunc(g.routes, func(r *rig) bool { return len(r.loans) > 0 })
		if i < 0 {
			return
		}
		sched.Go(g.routes[i].loans[0].release)
		g.settle()
	}
}

// close is one call, which every route sees begin and end.
func (g *groupRig) close() {
	closeAll := g.group.Close
	for _, r := range g.routes {
		inner := closeAll
		closeAll = func() { r.closeBy(inner) }
	}
	closeAll()
}
