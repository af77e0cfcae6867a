package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// maxHolders bounds the holders that are shown of a pool or a group.
const maxHolders = 20

// A state is the answer to GET ?format=json.
type state struct {
	Time     time.Time   `json:"time"`
	Level    level       `json:"level"`
	Summary  string      `json:"summary"`
	ReadOnly bool        `json:"readOnly"`
	Pools    []poolState `json:"pools"`
}

// figures are what a pool, a group and a route all have.
type figures struct {
	Name      string    `json:"name"`
	ID        int       `json:"id,omitempty"` // tells apart routes that are shown under one name
	Diagnosis diagnosis `json:"diagnosis"`

	Active             int     `json:"active"`
	Idle               int     `json:"idle"`
	Opening            int     `json:"opening"`
	Waiting            int     `json:"waiting"`
	LongestWaitSeconds float64 `json:"longestWaitSeconds"`

	// Demand is in callers a second. A usual value is zero until it is known.
	Demand           float64 `json:"demand"`
	UsualDemand      float64 `json:"usualDemand"`
	HoldSeconds      float64 `json:"holdSeconds"`
	UsualHoldSeconds float64 `json:"usualHoldSeconds"`

	Limit     int    `json:"limit"`
	MinLimit  int    `json:"minLimit"`
	MaxLimit  int    `json:"maxLimit"`
	Unlimited bool   `json:"unlimited"` // the limit is only the ceiling of every pool
	Pinned    bool   `json:"pinned"`
	Breaker   string `json:"breaker"`
	HeldOpen  bool   `json:"heldOpen"`

	DialError           string  `json:"dialError,omitempty"`
	DialErrorRoute      string  `json:"dialErrorRoute,omitempty"`
	DialErrorAgeSeconds float64 `json:"dialErrorAgeSeconds,omitempty"`
	FailedDials         int     `json:"failedDials"` // since one last worked

	// Actions are those that this pool can take.
	Actions []string `json:"actions"`
}

type poolState struct {
	figures
	LowMark     float64 `json:"lowMark"` // in percent, and zero without the controller
	HighMark    float64 `json:"highMark"`
	PeakActive  int     `json:"peakActive"`
	PeakWaiting int     `json:"peakWaiting"`
	Sizing      sizing  `json:"sizing"`
	Lately      point   `json:"lately"`
	// Priorities is left out until a caller of High or Low priority has had to wait.
	Priorities []priority `json:"priorities,omitempty"`

	Holders       []holder `json:"holders"`
	StacksSeconds float64  `json:"stacksSeconds"` // for which stacks are still recorded
	Events        []event  `json:"events"`
	Hosts         []host   `json:"hosts,omitempty"`
	Routes        *routes  `json:"routes,omitempty"`
	History       []point  `json:"history,omitempty"`
}

// A priority has its callers who wait now, and their part of Lately.
type priority struct {
	Name        string  `json:"name"`
	Waiting     int     `json:"waiting"`
	Waited      int64   `json:"waited"`
	WaitSeconds float64 `json:"waitSeconds"`
	Shed        int64   `json:"shed"`
}

type holder struct {
	AgeSeconds float64  `json:"ageSeconds"`
	BackendPID uint32   `json:"backendPID,omitempty"`
	Route      string   `json:"route,omitempty"`
	Caller     string   `json:"caller,omitempty"` // the program's own innermost call in Stack
	Stack      []string `json:"stack,omitempty"`
}

func (d *Dashboard) serveState(w http.ResponseWriter, r *http.Request) *refusal {
	query, longest := r.URL.Query(), int(historyPeriod.Seconds())
	seconds, err := strconv.Atoi(cmp.Or(query.Get("history"), "0"))
	if err != nil || seconds < 0 || seconds > longest {
		return refuse(http.StatusBadRequest, "history must be a number of seconds, up to %d", longest)
	}
	all := state{Time: time.Now(), ReadOnly: d.authorize == nil}
	for _, s := range d.subjects {
		p := s.state(r.Context(), query.Get("route"))
		p.History = s.history.series(time.Duration(seconds) * time.Second)
		all.Pools = append(all.Pools, p)
	}
	all.Level, all.Summary = headline(all.Pools)
	writeJSON(w, http.StatusOK, all)
	return nil
}

// headline speaks of the first of the pools that are worst off.
func headline(pools []poolState) (level, string) {
	worst := slices.MaxFunc(pools, func(a, b poolState) int { return cmp.Compare(a.Diagnosis.Level, b.Diagnosis.Level) })
	if worst.Diagnosis.Level == healthy {
		i := slices.IndexFunc(pools, func(p poolState) bool { return p.Diagnosis.Cause != "" })
		if i < 0 {
			return healthy, allWell
		}
		worst = pools[i]
	}
	summary := inSentence(worst.Name) + ": " + worst.Diagnosis.Summary
	others := slices.DeleteFunc(slices.Clone(pools), func(p poolState) bool { return p.Name == worst.Name || p.Diagnosis.Level == healthy })
	if len(others) > 0 {
		summary += fmt.Sprintf(" Look at %s too.", counted(len(others), "other pool"))
	}
	return worst.Diagnosis.Level, summary
}

func (s *subject) state(ctx context.Context, routeSearch string) (p poolState) {
	c := s.condition()
	if s.group == nil {
		c.inspect(ctx, s.pool, maxHolders)
		p.figures, p.Holders = figuresOf(&c, diagnose(&c), actionsOf(s.pool)), holdersOf(&c, "")
		p.PeakActive, p.PeakWaiting = c.Peak.ActiveConnections, c.Peak.WaitingRequests
		p.Sizing = size(&c, p.Diagnosis, s.history.withoutFaults())
	} else {
		p = s.groupState(ctx, &c, routeSearch)
	}
	whole := s.history.total(historyPeriod)
	p.Name, p.LowMark, p.HighMark, p.Lately = s.name, c.LowMark, c.HighMark, s.history.total(recentPeriod)
	p.PeakActive, p.PeakWaiting = max(p.PeakActive, whole.Active, c.ActiveConnections), max(p.PeakWaiting, whole.Waiting, c.WaitingRequests)
	p.Priorities = prioritiesOf(&c, &p.Lately)
	p.StacksSeconds, p.Events = c.StacksFor.Seconds(), s.journal.events(s.routeName)
	return p
}

// groupState sets c's Inspection to that of all routes. It suggests no size: a group's peak leaves out what idle routes keep open.
func (s *subject) groupState(ctx context.Context, c *condition, routeSearch string) (p poolState) {
	p.Hosts = hostsOf(s.group)
	found := s.survey(ctx, c, p.Hosts, newSearch(routeSearch, s.ownName))
	c.Inspection = found.overall
	// A cluster drops no route, so its routes are closed only when it is.
	c.closed = p.Hosts != nil && found.sawClosed && found.routes.Count == 0
	p.figures = figuresOf(c, cmp.Or(checkSwitchedOff(c), withHosts(found.diagnose(c), p.Hosts)), groupActions)
	p.Holders, p.Routes = found.holders, &found.routes
	holds := found.holds.mean()
	p.HoldSeconds, p.UsualHoldSeconds = holds.present.Seconds(), holds.usual.Seconds()
	if found.dialErrRoute != nil {
		p.DialErrorRoute = found.dialErrRoute.record.name
	}
	return p
}

func figuresOf(c *condition, found diagnosis, actions []string) figures {
	return figures{
		Diagnosis: found, Actions: actions,
		Active: c.ActiveConnections, Idle: c.IdleConnections, Opening: c.Opening, Waiting: c.WaitingRequests, LongestWaitSeconds: c.LongestWait.Seconds(),
		Demand: c.lately.demand(), UsualDemand: c.lately.usualDemand, HoldSeconds: c.hold().Seconds(), UsualHoldSeconds: c.UsualHold.Median.Seconds(),
		Limit: c.MaxConnections, MinLimit: max(1, c.MinIdle), MaxLimit: c.MaxCapacity, Unlimited: c.MaxConnections == pool.MaxSize,
		Pinned: c.Pinned, Breaker: c.Circuit.String(), HeldOpen: c.HeldOpen,
		DialError: errorText(c.DialErr), DialErrorAgeSeconds: c.DialErrAge.Seconds(), FailedDials: c.FailedDials,
	}
}

func prioritiesOf(c *condition, recent *point) (priorities []priority) {
	var unused pool.PriorityStats
	if c.ByPriority[pool.High] == unused && c.ByPriority[pool.Low] == unused {
		return nil
	}
	for _, p := range []pool.Priority{pool.High, pool.Normal, pool.Low} {
		lately := recent.byPriority[p]
		priorities = append(priorities, priority{p.String(), c.ByPriority[p].Waiting, lately.Waits, lately.WaitTime.Seconds(), lately.Shed})
	}
	return priorities
}

func holdersOf(c *condition, route string) []holder {
	holders := make([]holder, len(c.Holders))
	for i, h := range c.Holders {
		holders[i] = holder{AgeSeconds: h.Age.Seconds(), BackendPID: h.BackendPID, Route: route, Stack: h.Stack}
		if own := slices.IndexFunc(h.Stack, isProgramsOwn); own >= 0 {
			holders[i].Caller = h.Stack[own]
		}
	}
	return holders
}

func isProgramsOwn(call string) bool {
	const core = "github.com/tidemark-pool/tidemark/pool"
	libraries := []string{core + ".", core + "/internal/", core + "/pgxpool.", core + "/sqlpool.", "database/sql.", "github.com/jackc/"}
	return !slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(call, prefix) })
}
