package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

const (
	maxRequestBytes = 1 << 12
	// Stacks slow every acquire, so they cannot be left on by mistake.
	longestStacks = 15 * time.Minute
)

// A request is the body of a POST. Of its numbers, an action takes one or none.
type request struct {
	Pool    string  `json:"pool"`
	Route   *string `json:"route"`
	ID      *int    `json:"id"` // of the route, if several have its name
	Action  string  `json:"action"`
	Size    *int    `json:"size"`
	Keep    *int    `json:"keep"`
	Seconds *int    `json:"seconds"`
}

// An action is one thing that an operator can do to a pool.
type action struct {
	name     string
	argument string                  // the field of the number that it takes, if any
	applies  func(pool.Managed) bool // nil if every pool can take it
	run      func(ctx context.Context, p pool.Managed, n int) (done string, err error)
}

type resetter interface{ Reset() }

var actions = []action{
	{name: "resize", argument: "size", run: resize},
	{name: "resume", run: resume},
	{name: "drain", argument: "keep", run: drain},
	{name: "reset", run: reset, applies: func(p pool.Managed) bool { _, ok := p.(resetter); return ok }},
	{name: "open-breaker", run: openBreaker},
	{name: "close-breaker", run: closeBreaker},
	{name: "stacks", argument: "seconds", run: recordStacks, applies: func(p pool.Managed) bool { return inspectorOf(p) != nil }},
}

// groupActions can be given to all the routes of a group at once. The others need a route.
var groupActions = []string{"reset", "stacks"}

func actionsOf(p pool.Managed) (names []string) {
	for _, a := range actions {
		if a.applies == nil || a.applies(p) {
			names = append(names, a.name)
		}
	}
	return names
}

func (d *Dashboard) serveAction(w http.ResponseWriter, r *http.Request) *refusal {
	switch {
	case d.origins.Check(r) != nil:
		return refuse(http.StatusForbidden, "a page of another site cannot make changes; if a proxy serves this one, add %q to the dashboard's TrustedOrigins", r.Header.Get("Origin"))
	case d.authorize == nil:
		return refuse(http.StatusForbidden, "the dashboard is read-only, since its Config has no Authorize")
	case !d.authorize(r):
		return unauthorized(r)
	}
	var req request
	if refused := req.read(w, r); refused != nil {
		return refused
	}
	s := d.find(req.Pool)
	if s == nil {
		return refuse(http.StatusNotFound, `"pool" must be the name of a pool or a group, as the state gives it`)
	}
	done, refused := s.act(r.Context(), &req)
	if refused == nil {
		writeJSON(w, http.StatusOK, map[string]string{"done": done})
	}
	return refused
}

func unauthorized(r *http.Request) *refusal {
	refused := refuse(http.StatusForbidden, "you are not authorized to make changes")
	if strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
		refused.Text = "wrong token"
	}
	refused.Needs = "token"
	return refused
}

// read takes any content type, so that curl -d will do.
func (req *request) read(w http.ResponseWriter, r *http.Request) *refusal {
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	body.DisallowUnknownFields()
	if err := body.Decode(req); err != nil {
		return refuse(http.StatusBadRequest, `the body must be JSON such as {"pool": "db", "action": "resize", "size": 20} (%v)`, err)
	}
	if _, err := body.Token(); !errors.Is(err, io.EOF) {
		return refuse(http.StatusBadRequest, "the body must hold one action, and nothing after it")
	}
	return nil
}

// number returns the request's argument for a. A number that a does not take is a mistake, and is not ignored.
func (req *request) number(a action) (n int, refused *refusal) {
	for _, field := range []struct {
		name  string
		value *int
	}{{"size", req.Size}, {"keep", req.Keep}, {"seconds", req.Seconds}} {
		switch wanted := field.name == a.argument; {
		case wanted && (field.value == nil || *field.value < 0):
			return 0, refuse(http.StatusBadRequest, "%s needs %q, a whole number that is not negative", a.name, field.name)
		case wanted:
			n = *field.value
		case field.value != nil:
			return 0, refuse(http.StatusBadRequest, "%s takes no %q", a.name, field.name)
		}
	}
	return n, nil
}

func (s *subject) act(ctx context.Context, req *request) (done string, refused *refusal) {
	targets, allowed, refused := s.targets(req.Route, req.ID)
	if refused != nil {
		return "", refused
	}
	if !slices.Contains(allowed, req.Action) {
		hint := ""
		if s.group != nil && req.Route == nil {
			hint = `; the others need a "route"`
		}
		return "", refuse(http.StatusBadRequest, `"action" must be one of %s%s`, strings.Join(allowed, ", "), hint)
	}
	a := actions[slices.IndexFunc(actions, func(a action) bool { return a.name == req.Action })]
	n, refused := req.number(a)
	if refused != nil {
		return "", refused
	}
	if s.group == nil || req.Route != nil || a.name != "reset" {
		return a.runOnEach(ctx, targets, n)
	}
	s.journal.without(func() { done, refused = a.runOnEach(ctx, targets, n) })
	if refused == nil {
		reason := "Reset is replacing the connections of " + counted(len(targets), "route")
		s.journal.add(wm.Event{Kind: wm.EventReset, Time: time.Now(), Reason: reason, ByOperator: true})
	}
	return done, refused
}

func (a action) runOnEach(ctx context.Context, targets []pool.Managed, n int) (done string, refused *refusal) {
	for _, p := range targets {
		if _, err := p.CircuitBreakerState(ctx); err != nil {
			continue // Reset and the like would not say that the pool is closed
		}
		var err error
		if done, err = a.run(ctx, p, n); err != nil {
			return "", refuse(http.StatusBadRequest, "%v", err)
		}
	}
	if done == "" {
		return "", refuse(http.StatusConflict, "there is no open pool to act on")
	}
	return done, nil
}

// targets returns the pools that a request is for, and the actions that they can take. It makes no new route.
func (s *subject) targets(route *string, id *int) (targets []pool.Managed, allowed []string, refused *refusal) {
	switch {
	case id != nil && route == nil:
		return nil, nil, refuse(http.StatusBadRequest, `"id" needs a "route"`)
	case s.group == nil && route != nil:
		return nil, nil, refuse(http.StatusBadRequest, `only a group has a "route"`)
	case s.group == nil:
		return []pool.Managed{s.pool}, actionsOf(s.pool), nil
	case route == nil:
		return slices.Collect(s.group.Pools()), groupActions, nil
	}
	var c condition
	for p := range s.group.Pools() {
		record := s.roster.read(p, &c, false)
		if record.name == *route && (id == nil || record.id == *id) {
			targets = append(targets, p)
		}
	}
	switch len(targets) {
	case 0:
		return nil, nil, refuse(http.StatusNotFound, "the group has no such route")
	case 1:
		return targets, actionsOf(targets[0]), nil
	}
	return nil, nil, refuse(http.StatusConflict, `%d routes are shown under that name: add the "id" of one`, len(targets))
}

func resize(ctx context.Context, p pool.Managed, size int) (string, error) {
	limit, err := p.ResizePool(ctx, size)
	return fmt.Sprintf("The limit is %d, and stays so until control is resumed.", limit), err
}

func resume(_ context.Context, p pool.Managed, _ int) (string, error) {
	p.ResumeControl()
	if s := p.Stats(); s.HighMark == 0 {
		return fmt.Sprintf("The pool has no controller, so its limit stays at %d.", s.MaxConnections), nil
	}
	return "The controller sets the limit again.", nil
}

func drain(ctx context.Context, p pool.Managed, keep int) (string, error) {
	closed, err := p.DrainIdleConnections(ctx, keep)
	return "Closed " + counted(closed, "idle connection") + ".", err
}

func reset(_ context.Context, p pool.Managed, _ int) (string, error) {
	r, ok := p.(resetter)
	if !ok {
		return "", errors.New("the pool has no method Reset")
	}
	r.Reset()
	return "Idle connections are closed, and the others will be when they come back.", nil
}

func openBreaker(ctx context.Context, p pool.Managed, _ int) (string, error) {
	return "The breaker is open, and stays so until it is closed.", p.SetCircuitBreaker(ctx, wm.CircuitOpen)
}

// closeBreaker goes through half-open, which is the only way out of open.
func closeBreaker(ctx context.Context, p pool.Managed, _ int) (string, error) {
	state, err := p.CircuitBreakerState(ctx)
	if err == nil && state == wm.CircuitOpen {
		err = p.SetCircuitBreaker(ctx, wm.CircuitHalfOpen)
	}
	if err == nil {
		err = p.SetCircuitBreaker(ctx, wm.CircuitClosed)
	}
	return "The breaker is closed.", err
}

func recordStacks(_ context.Context, p pool.Managed, seconds int) (string, error) {
	inspector := inspectorOf(p)
	switch {
	case inspector == nil:
		return "", errors.New("the pool has no method Inspector")
	case seconds > int(longestStacks.Seconds()):
		return "", fmt.Errorf("stacks can be recorded for up to %.0f seconds", longestStacks.Seconds())
	}
	d := time.Duration(seconds) * time.Second
	if inspector.RecordStacks(d); d == 0 {
		return "The recording of stacks has ended.", nil
	}
	return fmt.Sprintf("For %s, each acquire records its stack.", spoken(d)), nil
}
