package contract

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/wm"
)

// patience is how long a loaded machine gets to do what is due at once.
const patience = 20 * time.Second

// A subject is one pool under test, with steps that fail the test themselves.
type subject struct {
	Pool
	t   *testing.T
	ctx context.Context
}

func mark(active, idle, waiting, limit int) wm.Watermark {
	return wm.Watermark{
		ActiveConnections: active, IdleConnections: idle, WaitingRequests: waiting,
		MaxConnections: limit, UtilizationPercent: float64(active) / float64(limit) * 100,
	}
}

func (s *subject) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *subject) current() wm.Watermark {
	s.t.Helper()
	w, err := s.CurrentWatermark(s.ctx)
	s.must(err)
	return *w
}

func (s *subject) peak() wm.Watermark {
	s.t.Helper()
	w, err := s.PeakWatermark(s.ctx)
	s.must(err)
	return *w
}

// await polls, since a front end may finish a release or a dial in the background.
func (s *subject) await(want wm.Watermark) {
	s.t.Helper()
	err := poll.Retry(patience, func() error {
		if got := s.current(); got != want {
			return fmt.Errorf("the watermark is %+v, want %+v", got, want)
		}
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *subject) equal(what string, got, want wm.Watermark) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

// A loan is a call of Acquire on its own goroutine.
type loan struct {
	s       *subject
	cancel  context.CancelFunc
	done    chan struct{}
	release func()
	err     error
}

// ask starts a loan, which is ended with the test at the latest.
func (s *subject) ask() *loan {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	l := &loan{s: s, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(l.done)
		var release func()
		if release, l.err = s.Acquire(ctx); l.err == nil {
			l.release = sync.OnceFunc(release)
		}
	}()
	s.t.Cleanup(func() {
		if cancel(); l.outcome() == nil {
			l.release()
		}
	})
	return l
}

func (l *loan) outcome() error {
	<-l.done
	return l.err
}

func (l *loan) end() {
	l.s.t.Helper()
	l.s.must(l.outcome())
	l.release()
}

// hold borrows n connections, one after the other.
func (s *subject) hold(n int) []*loan {
	s.t.Helper()
	loans := make([]*loan, n)
	for i := range loans {
		loans[i] = s.ask()
		s.must(loans[i].outcome())
	}
	return loans
}

func (s *subject) end(loans []*loan) {
	s.t.Helper()
	for _, l := range loans {
		l.end()
	}
}

func (s *subject) resize(to int) {
	s.t.Helper()
	if limit, err := s.ResizePool(s.ctx, to); limit != to || err != nil {
		s.t.Fatalf("ResizePool(%d) = %d, %v", to, limit, err)
	}
}

func (s *subject) drain(target, want int) {
	s.t.Helper()
	if n, err := s.DrainIdleConnections(s.ctx, target); n != want || err != nil {
		s.t.Fatalf("DrainIdleConnections(%d) = %d, %v, want %d", target, n, err, want)
	}
}

func (s *subject) circuit() wm.CircuitState {
	s.t.Helper()
	state, err := s.CircuitBreakerState(s.ctx)
	s.must(err)
	return state
}

// callAll calls each method in a way that would change the pool, and returns the errors by name.
func (s *subject) callAll(ctx context.Context) map[string]error {
	errs := map[string]error{}
	_, errs["CurrentWatermark"] = s.CurrentWatermark(ctx)
	_, errs["PeakWatermark"] = s.PeakWatermark(ctx)
	_, errs["ResizePool"] = s.ResizePool(ctx, 1)
	_, errs["DrainIdleConnections"] = s.DrainIdleConnections(ctx, 0)
	_, errs["CircuitBreakerState"] = s.CircuitBreakerState(ctx)
	errs["SetCircuitBreaker"] = s.SetCircuitBreaker(ctx, wm.CircuitOpen)
	var release func()
	if release, errs["Acquire"] = s.Acquire(ctx); errs["Acquire"] == nil {
		release()
	}
	return errs
}
