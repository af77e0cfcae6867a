package metrics

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark-pool/tidemark/pool"
)

const otherRoutes = "_OTHER"

// routeLabels decides which routes have a label of their own. A route keeps its
// label until it is dropped: choosing the busiest at each collection would bound
// one scrape, but not the number of series that a backend has to store.
type routeLabels struct {
	prefix string // of the name of each route's pool
	limit  int

	mu  sync.Mutex // collections may overlap
	own map[string]bool
}

func newRouteLabels(group string, limit int) *routeLabels {
	if group == "" {
		return &routeLabels{limit: limit}
	}
	return &routeLabels{prefix: group + "/", limit: limit}
}

// A routeSum adds up the routes under one label.
type routeSum struct {
	used, idle, pending int
	breakers            breakerCount
}

// sum gives free labels to the busiest routes, and adds up the routes by label.
func (l *routeLabels) sum(routes []pool.Stats) map[string]*routeSum {
	for i := range routes {
		routes[i].Name = LabelValue(strings.TrimPrefix(routes[i].Name, l.prefix))
	}
	own := l.assign(routes)
	sums := map[string]*routeSum{}
	for i := range routes {
		route, label := &routes[i], otherRoutes
		if own[route.Name] {
			label = route.Name
		}
		sum := sums[label]
		if sum == nil {
			sum = &routeSum{breakers: breakerCount{}}
			sums[label] = sum
		}
		sum.used += route.ActiveConnections
		sum.idle += route.IdleConnections
		sum.pending += route.WaitingRequests
		sum.breakers[route.Circuit]++
	}
	return sums
}

// assign returns the names of the routes that have a label of their own. It reorders routes.
func (l *routeLabels) assign(routes []pool.Stats) map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := map[string]bool{}
	for i := range routes {
		if name := routes[i].Name; l.own[name] {
			own[name] = true
		}
	}
	if len(own) < min(l.limit, len(routes)) {
		slices.SortFunc(routes, func(a, b pool.Stats) int { return cmp.Compare(b.Acquires, a.Acquires) })
	}
	for i := 0; i < len(routes) && len(own) < l.limit; i++ {
		own[routes[i].Name] = true
	}
	l.own = own
	return own
}
