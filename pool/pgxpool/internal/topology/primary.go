package topology

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// ErrNoPrimary is in the chain of each error that says why the cluster has no primary to rely on.
var ErrNoPrimary = errors.New("the cluster has no single primary")

// errUndecided is a trouble that the polls under way will settle.
var errUndecided = fmt.Errorf("%w: its hosts have yet to answer", ErrNoPrimary)

// A term is the time for which the cluster follows one run of one server, at one host.
type term struct {
	Server
	host *host
	// released says that the host has since been rebuilt, so that a primary of an older history may follow.
	released bool

	ctx context.Context //nolint:containedctx // It ends with the term.
	end context.CancelFunc
}

// followLocked decides which primary to rely on, if any.
func (t *Topology) followLocked(now time.Time) {
	t.conflict = false
	if p := t.term; p != nil && p.host.err == nil {
		r := p.host.report
		p.released = r.System != p.System || !r.IsPrimary && r.Timeline < p.Timeline
	}
	var claims []*host
	for _, h := range t.hosts {
		if h.err == nil && h.report.IsPrimary {
			claims = append(claims, h)
		}
	}
	if len(claims) == 0 {
		t.trouble = t.noPrimaryLocked()
		return
	}
	chosen := claims[0]
	for _, h := range claims[1:] {
		if chosen, t.trouble = t.betweenLocked(chosen, h); t.trouble != nil {
			return
		}
	}
	if t.trouble = t.checkSuccessorLocked(chosen, now); t.trouble == nil {
		t.beginTermLocked(chosen)
	}
}

// betweenLocked settles two claims. After a failover the older one is only out of date, so there
// are two primaries only if each has answered a poll that was sent after the other's claim.
func (t *Topology) betweenLocked(a, b *host) (*host, error) {
	if a.report.isSameRun(b.report.Server) {
		// One of the two names is enough. The cluster keeps to its own for as long as that answers.
		if a.overdue && !b.overdue || t.term != nil && t.term.host == b && !b.overdue {
			return b, nil
		}
		return a, nil
	}
	older, newer := a, b
	if b.sent.Before(a.primarySince) {
		older, newer = b, a
	}
	switch {
	case !older.sent.Before(newer.primarySince):
		t.conflict = true
		return nil, twoPrimaries(a, b)
	case older.overdue:
		return newer, nil
	}
	older.wantLocked(newer.primarySince)
	return nil, errUndecided
}

func twoPrimaries(a, b *host) error {
	if a.report.System != b.report.System {
		return fmt.Errorf("%w: %s and %s are the primaries of two systems", ErrNoPrimary, a.Name(), b.Name())
	}
	return fmt.Errorf("%w: %s and %s are both primaries", ErrNoPrimary, a.Name(), b.Name())
}

// checkSuccessorLocked says why the only host that claims to be a primary must not be followed, if so.
func (t *Topology) checkSuccessorLocked(h *host, now time.Time) error {
	last, r := t.term, h.report
	switch {
	case last == nil:
		// The first to answer may belong to another system, so the others get a moment to claim the role too.
		for _, other := range t.hosts {
			if other.ended.IsZero() && now.Sub(h.primarySince) < overdueAfter {
				h.wantLocked(now) // so that this is looked at again
				return errUndecided
			}
		}
	case last.released:
	case r.System != last.System:
		return fmt.Errorf("%w: %s is the primary of the system %d, and the cluster's is %d", ErrNoPrimary, h.Name(), r.System, last.System)
	case r.Timeline < last.Timeline:
		return fmt.Errorf("%w: %s is a primary on the timeline %d, from before the promotion of %s", ErrNoPrimary, h.Name(), r.Timeline, last.host.Name())
	}
	return nil
}

func (t *Topology) beginTermLocked(h *host) {
	last := t.term
	if last != nil && last.host == h && last.Server == h.report.Server {
		return
	}
	t.term = &term{Server: h.report.Server, host: h}
	t.term.ctx, t.term.end = context.WithCancel(t.running)
	t.history = nil
	hasMoved := last != nil && (last.host != h || last.Timeline != t.term.Timeline)
	for _, other := range t.hosts {
		other.diverged, other.lacks = other.diverged && !hasMoved, 0
		other.wantLocked(h.ended)
	}
	if last != nil {
		last.end()
	}
	if hasMoved {
		t.onMove()
	}
}

// A hostsError says what each host is. Its chain has the errors of their polls.
type hostsError struct {
	text   string
	causes []error
}

func (e *hostsError) Error() string   { return e.text }
func (e *hostsError) Unwrap() []error { return e.causes }

func (t *Topology) noPrimaryLocked() error {
	e := &hostsError{causes: []error{ErrNoPrimary}}
	var parts []string
	for _, h := range t.hosts {
		if h.err == nil {
			parts = append(parts, h.Name()+" is a replica")
			continue
		}
		parts, e.causes = append(parts, h.Name()+": "+h.err.Error()), append(e.causes, h.err)
	}
	e.text = ErrNoPrimary.Error() + ": " + strings.Join(parts, "; ")
	return e
}

// A Primary is where the cluster's writes go.
type Primary struct {
	Server
	Host int
	// Term ends when the cluster follows another.
	Term context.Context //nolint:containedctx // It is the term's, and no call's.
}

// Primary returns the primary, as a poll that was sent no earlier than the given time has found it. While there
// are two, writes stay with the one that the cluster has followed.
func (t *Topology) Primary(ctx context.Context, notBefore time.Time) (Primary, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.awaitLocked(ctx, time.Now(), notBefore, func() bool {
		if p := t.term; p != nil && (t.trouble == nil || t.conflict) {
			return p.host.err == nil && p.host.report.Server == p.Server && !p.host.sent.Before(notBefore)
		}
		return false
	})
	if err != nil {
		return Primary{}, err
	}
	return Primary{t.term.Server, t.term.host.index, t.term.ctx}, nil
}

// awaitLocked waits until a poll of the primary that is sent after notBefore makes done true. It fails
// once the polls that were sent after called have found no primary. It unlocks while it waits.
func (t *Topology) awaitLocked(ctx context.Context, called, notBefore time.Time, done func() bool) error {
	for t.running.Err() == nil {
		if done() {
			return nil
		}
		if t.trouble == nil && !t.term.host.overdue {
			t.term.host.wantLocked(notBefore)
		} else if t.askAllLocked(called) && t.trouble != nil && !errors.Is(t.trouble, errUndecided) {
			return t.trouble
		}
		changed, trouble := t.changed, t.trouble
		t.mu.Unlock()
		select {
		case <-changed:
		case <-t.running.Done():
		case <-ctx.Done():
		}
		t.mu.Lock()
		if err := ctx.Err(); err != nil {
			return waitError(err, trouble)
		}
	}
	return pool.ErrClosed
}

// askAllLocked asks every host for a poll that is sent after the given time, and reports whether all that
// matter have had one. A host that is silent matters only if it may be the primary, until a poll of it has failed.
func (t *Topology) askAllLocked(since time.Time) (answered bool) {
	answered = true
	for _, h := range t.hosts {
		h.wantLocked(since)
		mayBePrimary := h.ended.IsZero() || h.err == nil && h.report.IsPrimary
		if h.sent.Before(since) && (!h.overdue || mayBePrimary) {
			answered = false
		}
	}
	return answered
}

func waitError(ctxErr, trouble error) error {
	switch {
	case errors.Is(ctxErr, context.Canceled):
		return ctxErr
	case trouble == nil:
		return fmt.Errorf("the cluster's primary has not answered: %w", ctxErr)
	}
	return fmt.Errorf("%w: %w", ctxErr, trouble)
}
