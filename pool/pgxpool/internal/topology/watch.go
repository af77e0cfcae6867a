package topology

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// The pauses between two polls of a host.
const (
	restPause = time.Second
	busyPause = 100 * time.Millisecond
	// shortPause is for a host that callers wait for, or that has just fallen behind. A primary that works gets no pause then.
	shortPause = 10 * time.Millisecond
)

const (
	// A host gets no reads once a poll has taken this much longer than twice the usual.
	overdueAfter = 250 * time.Millisecond
	// After this long the poll fails, and the host's connections are taken for lost.
	pollTimeout = 2 * time.Second
	// A replica that is behind gets two round trips to catch up, and at least this. A commit takes about as long to reach a busy one.
	leastPatience = 10 * time.Millisecond
)

var (
	// ErrNotPolled is why a host serves no reads at first.
	ErrNotPolled = errors.New("it has yet to answer")

	errOverdue   = errors.New("it has stopped answering")
	errStalled   = errors.New("it has stopped replaying")
	errIsPrimary = errors.New("it is a primary")
	errDiverged  = errors.New("its log is ahead of the primary's, so it follows another")
)

func (t *Topology) watch(h *host) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var (
		redialed time.Time
		logged   = pool.Host{Role: pool.RoleUnknown, Err: ErrNotPolled}
	)
	for {
		select {
		case <-t.running.Done():
			return
		case <-h.wake:
		case <-timer.C:
		}
		t.mu.Lock()
		wait := time.Until(t.nextPollLocked(h))
		anew := t.mayHaveMovedLocked(h) && time.Since(redialed) >= restPause
		t.mu.Unlock()
		if wait <= 0 {
			if anew {
				redialed = time.Now()
			}
			logged = t.logChange(logged, t.poll(h, anew))
		}
		timer.Reset(wait)
	}
}

// mayHaveMovedLocked reports whether callers wait for a primary, and the host's name may by now lead to it.
func (t *Topology) mayHaveMovedLocked(h *host) bool {
	isMissing := t.trouble != nil && !t.conflict && !errors.Is(t.trouble, errUndecided)
	return isMissing && h.wanted.After(h.sent) && h.err == nil
}

func (t *Topology) nextPollLocked(h *host) time.Time {
	isWanted := h.wanted.After(h.sent)
	switch {
	case isWanted && t.trouble == nil && t.term.host == h:
		return h.ended
	case isWanted:
		return h.ended.Add(shortPause)
	case h.inDemand && h.lacks != 0:
		return h.ended.Add(min(max(h.lag, shortPause), busyPause))
	case h.inDemand:
		return h.ended.Add(busyPause)
	}
	return h.ended.Add(restPause)
}

// wantLocked asks for a poll that is sent no earlier than the given time, which is not in the future.
func (h *host) wantLocked(notBefore time.Time) {
	if notBefore.After(h.wanted) && notBefore.After(h.polling) {
		h.wanted = notBefore
		h.wakeUp()
	}
}

func (h *host) wakeUp() {
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (t *Topology) poll(h *host, anew bool) pool.Host {
	t.mu.Lock()
	sent := time.Now()
	h.polling, h.inDemand = sent, false
	overdue := time.AfterFunc(overdueAfter+2*h.roundTrip(), func() { t.noteOverdue(h, sent) })
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(t.running, pollTimeout)
	defer cancel()
	report, err := h.Poll(ctx, anew)
	overdue.Stop()

	t.mu.Lock()
	defer t.mu.Unlock()
	h.sent, h.ended, h.overdue = sent, time.Now(), false
	if err == nil {
		t.noteReportLocked(h, report)
	} else if ctx.Err() != nil {
		// Callers may get this error, and must not take it for their own timeout.
		err = fmt.Errorf("it has not answered within %v: %s", pollTimeout, err.Error())
		h.Reset()
	}
	h.err = err
	t.reviewLocked()
	return t.describeLocked(h)
}

func (t *Topology) noteOverdue(h *host, sent time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.sent.Before(sent) { // The poll has not ended.
		h.overdue = true
		t.reviewLocked()
	}
}

// roundTrip is the quicker of the last two polls, so that a dial or one slow reply does not count.
func (h *host) roundTrip() time.Duration { return min(h.took, h.tookLast) }

func (h *host) patience() time.Duration { return max(leastPatience, 2*h.roundTrip()) }

func (t *Topology) noteReportLocked(h *host, report Report) {
	before, isSame := h.report, h.report.Server == report.Server
	h.report, h.diverged = report, h.diverged && isSame
	h.took, h.tookLast = h.ended.Sub(h.sent), h.took
	if h.err != nil || !before.IsPrimary || !isSame {
		h.primarySince = h.ended
	}
	wasStalled := h.stalled
	h.lag, h.lacks, h.stalled = 0, 0, false
	if report.IsPrimary {
		return
	}
	if s, isBehind := t.history.firstBeyond(report.Position); isBehind {
		h.lag = max(0, h.sent.Sub(s.first))
		if h.lag >= h.patience() {
			h.lacks, h.stalled = s.position, report.Position == before.Position && h.lag >= overdueAfter
		}
	}
	if h.stalled && !wasStalled && h.unfit == nil {
		// This sends its queue elsewhere. Each read there would wait out its check, one after another.
		h.Suspend(errStalled)
		h.Suspend(nil)
	}
}

// reviewLocked acts on a poll that has ended, or become overdue.
func (t *Topology) reviewLocked() {
	now := time.Now()
	t.followLocked(now)
	if t.trouble == nil {
		t.notePositionLocked(t.term.host)
	}
	for _, h := range t.hosts {
		unfit := t.whyUnfitLocked(h)
		if (unfit == nil) != (h.unfit == nil) {
			h.Suspend(unfit)
		}
		if h.err == nil && h.report.IsPrimary && !errors.Is(h.unfit, errIsPrimary) {
			h.Reset()
		}
		h.unfit = unfit
	}
	t.rollWindowLocked(now)
	close(t.changed)
	t.changed = make(chan struct{})
}

// notePositionLocked takes the primary's latest report, which it may have taken before.
//
// Two promotions can give two histories the same timeline, and so can a copy of a primary.
// A replica of the other one is known by having replayed what this primary has yet to write.
func (t *Topology) notePositionLocked(primary *host) {
	t.history.add(primary.report.Position, primary.sent)
	for _, h := range t.hosts {
		isEarlier := h.ended.Before(primary.sent)
		if isEarlier && !h.report.IsPrimary && h.report.Position > primary.report.Position {
			h.diverged = true
		}
	}
}

// whyUnfitLocked says why a host must serve no reads as a replica, if so.
func (t *Topology) whyUnfitLocked(h *host) error {
	switch {
	case h.err != nil:
		return h.err
	case h.report.IsPrimary:
		return errIsPrimary
	case h.overdue:
		return errOverdue
	case t.term == nil:
		return ErrNoPrimary
	case h.report.System != t.term.System:
		return fmt.Errorf("it belongs to the system %d, and the primary to %d", h.report.System, t.term.System)
	case h.report.Timeline != t.term.Timeline:
		return fmt.Errorf("it shows the timeline %d, and the primary is on %d", h.report.Timeline, t.term.Timeline)
	case h.diverged:
		return errDiverged
	}
	for _, other := range t.hosts[:h.index] {
		if other.unfit == nil && other.report.isSameRun(h.report.Server) {
			return fmt.Errorf("it is the same server as %s", other.Name())
		}
	}
	return nil
}

// logChange logs a host's role, or its use, if that is news. It returns what it has logged last.
func (t *Topology) logChange(last, now pool.Host) pool.Host {
	isNews := now.Role != last.Role || (now.Err == nil) != (last.Err == nil) || errors.Is(last.Err, ErrNotPolled)
	switch {
	case !isNews, t.running.Err() != nil, errors.Is(now.Err, errUndecided), now.Err == ErrNoPrimary: //nolint:errorlint // only the bare one passes
		return last
	case now.Err == nil:
		t.logger.Info("a host of the cluster is in use", "host", now.Name, "role", now.Role)
	default:
		t.logger.Warn("a host of the cluster is not in use", "host", now.Name, "role", now.Role, "reason", now.Err.Error())
	}
	return now
}
