package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// maxRoutes bounds the routes that are shown of a group.
const maxRoutes = 10

const groupAdvice = "The group's limit is fixed, so a route's own will not help. Reduce the load, or lower the limit of a route that takes more than it should."

type routes struct {
	Count        int       `json:"count"`
	Unhealthy    int       `json:"unhealthy"`
	BreakersOpen int       `json:"breakersOpen"` // half-open ones too
	Matching     int       `json:"matching"`     // the search
	Shown        []figures `json:"shown"`        // of those: an exact match, the worst off, and then the busiest
}

// A survey is what one pass over a group's routes found.
type survey struct {
	routes       routes
	overall      pool.Inspection // the longest wait and recording, and the most telling dial error
	dialErrRoute *candidate
	holds        meanHolds
	holders      []holder
	sawClosed    bool // a route that is not counted
	// These are of all routes, whatever the search. The largest has the most connections in use.
	worst, largest *candidate
}

// A candidate is a route that may be shown.
type candidate struct {
	condition
	pool   pool.Managed
	record *routeRecord
	found  diagnosis
	match  match
}

// moreUrgent orders equal routes by name, so that rows keep their places.
func moreUrgent(a, b *candidate) int {
	return cmp.Or(cmp.Compare(b.found.Level, a.found.Level), cmp.Compare(b.lately.turnedAway, a.lately.turnedAway),
		cmp.Compare(b.WaitingRequests, a.WaitingRequests), cmp.Compare(b.ActiveConnections, a.ActiveConnections),
		cmp.Compare(b.Acquires, a.Acquires), cmp.Compare(a.Name, b.Name), cmp.Compare(a.record.id, b.record.id))
}

func betterMatch(a, b *candidate) int { return cmp.Or(cmp.Compare(b.match, a.match), moreUrgent(a, b)) }

func older(a, b holder) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) }

// keepFirst inserts item in sorted, and cuts that to n.
func keepFirst[E any](sorted []E, item E, n int, order func(a, b E) int) []E {
	i, _ := slices.BinarySearchFunc(sorted, item, order)
	sorted = slices.Insert(sorted, i, item)
	return sorted[:min(n, len(sorted))]
}

func (s *subject) survey(ctx context.Context, group *condition, hosts []host, wanted search) survey {
	found := survey{holders: []holder{}, routes: routes{Shown: []figures{}}}
	// Connections that pass from one route to another are closing or opening, so a full group seldom has all in use.
	taken := group.ActiveConnections + group.Opening + group.Closing
	isFull := float64(100*taken) >= group.highMark()*float64(group.MaxConnections)
	var matching []*candidate
	for p := range s.group.Pools() {
		c := &candidate{pool: p}
		c.record = s.roster.read(p, &c.condition, false)
		if c.inspect(ctx, p, maxHolders); c.closed { // it is being dropped
			found.sawClosed = true
			continue
		}
		c.inFullGroup = isFull
		c.found, c.match = diagnose(&c.condition), wanted.match(c.record.name)
		found.count(c)
		// A cluster sends no reads to a host that is out of use, so the failed dials of its route harm nobody.
		if !slices.ContainsFunc(hosts, func(h host) bool { return !h.InUse && h.Name == c.record.name }) {
			found.rank(c)
		}
		if c.match != noMatch {
			found.routes.Matching++
			matching = keepFirst(matching, c, maxRoutes, betterMatch)
		}
		for _, h := range holdersOf(&c.condition, c.record.name) {
			found.holders = keepFirst(found.holders, h, maxHolders, older)
		}
	}
	for _, c := range matching {
		f := figuresOf(&c.condition, c.found, actionsOf(c.pool))
		f.Name, f.ID = c.record.name, c.record.id
		found.routes.Shown = append(found.routes.Shown, f)
	}
	return found
}

func (s *survey) count(c *candidate) {
	s.routes.Count++
	if c.Circuit != wm.CircuitClosed {
		s.routes.BreakersOpen++
	}
	s.holds.include(&c.condition)
	all := &s.overall
	all.LongestWait, all.StacksFor = max(all.LongestWait, c.LongestWait), max(all.StacksFor, c.StacksFor)
	all.FailedDials += c.FailedDials
	if c.DialErr != nil && (s.dialErrRoute == nil || hasMoreTellingDialErr(c, s.dialErrRoute)) {
		all.DialErr, all.DialErrAge, s.dialErrRoute = c.DialErr, c.DialErrAge, c
	}
}

// hasMoreTellingDialErr prefers a route whose dials still fail, and then the later error.
func hasMoreTellingDialErr(a, b *candidate) bool {
	if fails := a.FailedDials > 0; fails != (b.FailedDials > 0) {
		return fails
	}
	return a.DialErrAge < b.DialErrAge
}

func (s *survey) rank(c *candidate) {
	if c.found.Level != healthy {
		s.routes.Unhealthy++
	}
	if s.worst == nil || moreUrgent(c, s.worst) < 0 {
		s.worst = c
	}
	if s.largest == nil || c.ActiveConnections > s.largest.ActiveConnections {
		s.largest = c
	}
}

// diagnose speaks of the worst route. If that only suffers from a full group, it speaks of the one that fills the group.
func (s *survey) diagnose(group *condition) diagnosis {
	if s.worst == nil || s.worst.found.Level == healthy {
		return diagnosis{Summary: allWell}
	}
	found := s.worst.found
	if found.Cause != causeGroup {
		found.Summary = fmt.Sprintf("Look at %s of %s, first at %s. %s",
			grouped(s.routes.Unhealthy), counted(s.routes.Count, "route"), inSentence(s.worst.record.name), found.Summary)
		return found
	}
	found.Summary = fmt.Sprintf("The group is full at its limit of %s, and %s has the most in use: %s.",
		grouped(group.MaxConnections), inSentence(s.largest.record.name), grouped(s.largest.ActiveConnections))
	if holds := explainHolds(&s.largest.condition); holds.Cause != "" {
		found.Cause, found.Summary, found.Advice = holds.Cause, sentences(found.Summary, holds.Summary), holds.Advice
	} else if group.surges() {
		found.Summary = sentences(found.Summary, group.surge())
	}
	found.Summary = sentences(found.Summary, group.harm())
	return found
}
