package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// maxRoutes bounds the routes that are shown of a group. Nothing is kept of a route between requests.
const maxRoutes = 10

type routes struct {
	Count        int       `json:"count"`
	Unhealthy    int       `json:"unhealthy"`
	BreakersOpen int       `json:"breakersOpen"` // half-open ones too
	Matching     int       `json:"matching"`     // the filter
	Shown        []figures `json:"shown"`        // of those: the worst off, and then the busiest
}

// A survey is what one pass over a group's routes found.
type survey struct {
	routes  routes
	overall pool.Inspection // the longest wait and recording, and the latest dial error
	holders []holder
	worst   figures // of all routes, whatever the filter
}

// A candidate is a route that may be shown. It has no text of its own yet, which takes time to make safe.
type candidate struct {
	condition
	pool  pool.Managed
	found diagnosis
}

// moreUrgent orders equal routes by name, so that rows keep their places.
func moreUrgent(a, b *candidate) int {
	return cmp.Or(cmp.Compare(b.found.Level, a.found.Level), cmp.Compare(b.WaitingRequests, a.WaitingRequests),
		cmp.Compare(b.ActiveConnections, a.ActiveConnections), cmp.Compare(b.Acquires, a.Acquires), cmp.Compare(a.Name, b.Name))
}

func older(a, b holder) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) }

// keepFirst inserts item in sorted, and cuts that to n.
func keepFirst[E any](sorted []E, item E, n int, order func(a, b E) int) []E {
	i, _ := slices.BinarySearchFunc(sorted, item, order)
	sorted = slices.Insert(sorted, i, item)
	return sorted[:min(n, len(sorted))]
}

func (s *subject) survey(ctx context.Context, filter string) survey {
	found := survey{holders: []holder{}, routes: routes{Shown: []figures{}}}
	var worst, matching []*candidate
	for p := range s.group.Pools() {
		c := &candidate{condition: conditionOf(ctx, p), pool: p}
		if c.closed { // it is being dropped
			continue
		}
		c.found = diagnose(&c.condition)
		found.count(c)
		worst = keepFirst(worst, c, 1, moreUrgent)
		if filter == "" || strings.Contains(s.routeName(c.Name), filter) {
			found.routes.Matching++
			matching = keepFirst(matching, c, maxRoutes, moreUrgent)
		}
		if len(c.Holders) > 0 {
			for _, h := range holdersOf(&c.condition, s.routeName(c.Name)) {
				found.holders = keepFirst(found.holders, h, maxHolders, older)
			}
		}
	}
	describe := func(c *candidate) figures {
		f := figuresOf(&c.condition, c.found, actionsOf(c.pool))
		f.Name = s.routeName(c.Name)
		return f
	}
	for _, c := range matching {
		found.routes.Shown = append(found.routes.Shown, describe(c))
	}
	if len(worst) > 0 {
		found.worst = describe(worst[0])
	}
	return found
}

func (s *survey) count(c *candidate) {
	s.routes.Count++
	if c.found.Level != healthy {
		s.routes.Unhealthy++
	}
	if c.Circuit != wm.CircuitClosed {
		s.routes.BreakersOpen++
	}
	all := &s.overall
	all.LongestWait, all.StacksFor = max(all.LongestWait, c.LongestWait), max(all.StacksFor, c.StacksFor)
	all.FailedDials += c.FailedDials
	if c.DialErr != nil && (all.DialErr == nil || c.DialErrAge < all.DialErrAge) {
		all.DialErr, all.DialErrAge = c.DialErr, c.DialErrAge
	}
}

// diagnose speaks of the worst route, unless it is the group as a whole that is full.
func (s *survey) diagnose(group *condition) diagnosis {
	whole, route := checkQueue(group), s.worst.Diagnosis
	switch {
	case whole.Level > healthy && (group.ActiveConnections >= group.MaxConnections || route.Level == healthy):
		whole.Advice = "The group's limit is fixed. Look for routes that hold more than their share, and lower their limits."
		return whole
	case route.Level == healthy:
		return diagnosis{Summary: allWell}
	}
	route.Level = max(route.Level, whole.Level)
	route.Summary = fmt.Sprintf("Look at %s of %s, first at %s. %s",
		grouped(s.routes.Unhealthy), counted(s.routes.Count, "route"), s.worst.Name, route.Summary)
	return route
}
