package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Close fails the waiters and all later calls, and returns once every
// connection has come back and been closed. It can be called again.
func (p *Pool[T]) Close() {
	_ = p.Shutdown(context.Background()) // fails only when its context ends
}

// Shutdown is Close with a deadline. If ctx ends first it returns a
// [*ShutdownError], and what is still out is closed when it comes back.
func (p *Pool[T]) Shutdown(ctx context.Context) error {
	empty := newSignal()
	p.mu.Lock()
	p.beginClosing()
	p.awaiting = append(p.awaiting, empty)
	p.unlock()
	if empty.wait(ctx.Done()) {
		return nil
	}

	cause := ctx.Err()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.awaiting = slices.DeleteFunc(p.awaiting, func(s signal) bool { return s == empty })
	if p.size() == 0 {
		return nil
	}
	err := &ShutdownError{Out: p.active(), Pending: p.size() - p.active(), cause: cause}
	for _, s := range p.slots {
		if t := s.currentTrace(); t != nil {
			err.Holders = append(err.Holders, t.describe(p.clock.now()))
		}
	}
	return err
}

// beginClosing needs p.mu. An Acquire that read the gate before it was shut
// still cannot get a connection afterwards, because every slot is doomed.
func (p *Pool[T]) beginClosing() {
	if !p.gate.set(closed, true) {
		return
	}
	p.dismissAll(p.refusal(ErrClosed, nil), nil)
	p.expelAll()
	p.end()
	for _, d := range p.dialer.inFlight {
		d.abandon()
	}
	p.alertAbove.Store(noAlert)
	p.dialer.pacer.clear()
	p.upkeep.alarm.clear()
	p.control.alarm.clear()
}

func (p *Pool[T]) finishClosing() {
	if p.size() > 0 {
		return
	}
	for _, s := range p.awaiting {
		s.notify()
	}
	p.awaiting = nil
}

// A ShutdownError says what a pool still had when Shutdown ran out of time. It
// wraps the context's error.
type ShutdownError struct {
	// Out counts the connections that borrowers still hold.
	Out int
	// Pending counts those that were being opened, checked or closed.
	Pending int
	// Holders says where each loan was made, if LeakThreshold is set.
	Holders []string

	cause error
}

func (e *ShutdownError) Error() string {
	head := fmt.Sprintf("pool: shutdown: %v, with %d connections still out and %d opening or closing", e.cause, e.Out, e.Pending)
	return strings.Join(append([]string{head}, e.Holders...), "\n")
}

// Unwrap returns the context's error.
func (e *ShutdownError) Unwrap() error { return e.cause }
