package contract

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func currentFollowsLoans(s *subject) {
	s.equal("a new pool", s.current(), mark(0, 0, 0, 4))
	loans := s.hold(3)
	s.equal("with three loans, the watermark", s.current(), mark(3, 0, 0, 4))
	for i, l := range loans {
		l.end()
		s.await(mark(2-i, i+1, 0, 4))
	}
	s.hold(1)
	s.equal("after a reuse, the watermark", s.current(), mark(1, 2, 0, 4))
}

func currentCountsWaiters(s *subject) {
	holder := s.hold(1)
	leaver, stayer := s.ask(), s.ask()
	s.await(mark(1, 0, 2, 1))
	leaver.cancel()
	if err := leaver.outcome(); !errors.Is(err, context.Canceled) {
		s.t.Fatalf("a cancelled waiter got %v", err)
	}
	s.await(mark(1, 0, 1, 1))
	s.end(holder)
	stayer.end()
	s.await(mark(0, 1, 0, 1))
}

func aWatermarkIsACopy(s *subject) {
	for _, read := range []func(context.Context) (*wm.Watermark, error){s.CurrentWatermark, s.PeakWatermark} {
		w, err := read(s.ctx)
		s.must(err)
		*w = mark(9, 9, 9, 9)
	}
	s.equal("the watermark", s.current(), mark(0, 0, 0, 2))
	s.equal("the peak", s.peak(), mark(0, 0, 0, 2))
}

func peakIsExactForOneGoroutine(s *subject) {
	s.end(s.hold(6))
	for _, burst := range []int{1, 4, 2, 6, 1, 3} {
		s.await(mark(0, 6, 0, 8))
		s.ResetPeak()
		s.end(s.hold(burst))
		s.equal("the peak", s.peak(), mark(burst, 6, 0, 8))
		s.equal("read again, the peak", s.peak(), mark(burst, 6, 0, 8))
	}
}

func peakCoversEveryField(s *subject) {
	loans := s.hold(2)
	waiters := []*loan{s.ask(), s.ask(), s.ask()}
	s.await(mark(2, 0, 3, 2))
	for _, w := range waiters {
		w.cancel()
	}
	s.await(mark(2, 0, 0, 2))
	s.resize(4)
	s.end(loans)
	s.await(mark(0, 2, 0, 4))
	s.resize(3)
	s.drain(0, 2)
	want := mark(2, 2, 3, 4)
	want.UtilizationPercent = 100 // of the limit at that time
	s.equal("the peak", s.peak(), want)
}

func resetPeakStartsFromThePresent(s *subject) {
	loans := s.hold(4)
	s.end(loans[1:])
	s.await(mark(1, 3, 0, 4))
	s.drain(1, 2)
	s.resize(2)
	s.ResetPeak()
	s.equal("the peak", s.peak(), mark(1, 1, 0, 2))
}

func (s *subject) refusesSizes(limit int, sizes ...int) {
	s.t.Helper()
	for _, size := range sizes {
		if got, err := s.ResizePool(s.ctx, size); got != limit || err == nil || s.current().MaxConnections != limit {
			s.t.Errorf("ResizePool(%d) = %d, %v, want an error and the limit left at %d", size, got, err, limit)
		}
	}
}

func resizeKeepsToItsRange(s *subject) {
	for _, size := range []int{6, 6, 2, 2, 5} {
		s.resize(size)
		s.refusesSizes(size, math.MinInt, -1, 0, 1, 7, math.MaxInt)
	}
}

func resizeNeverReachesZero(s *subject) {
	s.resize(1)
	s.refusesSizes(1, 0, 3)
	s.end(s.hold(1))
}

func growingServesWaiters(s *subject) {
	s.hold(1)
	for range 3 {
		s.ask()
	}
	s.await(mark(1, 0, 3, 1))
	s.resize(3)
	s.await(mark(3, 0, 1, 3))
}

func shrinkingClosesIdleNowAndBusyOnRelease(s *subject) {
	loans := s.hold(5)
	s.end(loans[3:])
	s.await(mark(3, 2, 0, 5))
	s.resize(1)
	s.equal("after the shrink, the watermark", s.current(), mark(3, 0, 0, 1))
	for i, want := range []wm.Watermark{mark(2, 0, 0, 1), mark(1, 0, 0, 1), mark(0, 1, 0, 1)} {
		loans[i].end()
		s.await(want)
	}
}

func shrinkingWorksUnderAQueue(s *subject) {
	loans := s.hold(3)
	s.ask()
	s.ask()
	s.await(mark(3, 0, 2, 3))
	s.resize(1)
	for i, want := range []wm.Watermark{mark(2, 0, 2, 1), mark(1, 0, 2, 1), mark(1, 0, 1, 1)} {
		loans[i].end()
		s.await(want)
	}
}

func anOperatorsLimitStandsUntilResumeControl(s *subject) {
	view := s.ForController()
	steer := func(to, want int) {
		s.t.Helper()
		if limit, err := view.ResizePool(s.ctx, to); limit != want || err != nil {
			s.t.Fatalf("the controller's ResizePool(%d) = %d, %v, want %d", to, limit, err, want)
		}
	}
	s.end(s.hold(4))
	s.await(mark(0, 4, 0, 4))
	if _, hasNoController := view.(wm.Sampler); !hasNoController {
		// Beside the pool's own controller, another is an operator.
		steer(2, 2)
		s.await(mark(0, 2, 0, 2))
		return
	}
	for _, size := range []int{4, 6} {
		s.resize(size)
		steer(2, size)
		s.ResumeControl()
		steer(2, 2)
	}
	s.hold(2)
	s.ask()
	s.await(mark(2, 2, 1, 2)) // the controller's limit caps the loans, and closes nothing
}

func drainClosesOnlyIdleConnections(s *subject) {
	loans := s.hold(6)
	s.drain(0, 0)
	s.end(loans[2:])
	s.await(mark(2, 4, 0, 6))
	if n, err := s.DrainIdleConnections(s.ctx, -1); n != 0 || err == nil {
		s.t.Errorf("DrainIdleConnections(-1) = %d, %v, want an error", n, err)
	}
	s.drain(math.MaxInt, 0)
	s.drain(4, 0)
	s.drain(1, 3)
	s.drain(1, 0)
	s.equal("the watermark", s.current(), mark(2, 1, 0, 6))
	s.drain(0, 1)
	s.end(loans[:2])
	s.await(mark(0, 2, 0, 6))
	s.hold(6)
}

func breakerMovesAlongLegalEdgesOnly(s *subject) {
	const closed, open, halfOpen = wm.CircuitClosed, wm.CircuitOpen, wm.CircuitHalfOpen
	for _, step := range []struct{ to, want wm.CircuitState }{
		{closed, closed}, {halfOpen, closed}, {-1, closed}, {3, closed},
		{open, open}, {open, open}, {closed, open},
		{halfOpen, halfOpen}, {halfOpen, halfOpen}, {open, open}, {halfOpen, halfOpen}, {closed, closed},
	} {
		from := s.circuit()
		err := s.SetCircuitBreaker(s.ctx, step.to)
		if got := s.circuit(); got != step.want || (err == nil) != (step.to == step.want) {
			s.t.Fatalf("from %v, SetCircuitBreaker(%v) = %v and leaves %v, want %v", from, step.to, err, got, step.want)
		}
	}
}

func openBreakerFailsCallersAndSparesLoans(s *subject) {
	refused := func(who string, l *loan) {
		s.t.Helper()
		if err := l.outcome(); !errors.Is(err, pool.ErrCircuitOpen) {
			s.t.Fatalf("%s got %v, want ErrCircuitOpen", who, err)
		}
	}
	holder, waiter := s.hold(1), s.ask()
	s.await(mark(1, 0, 1, 1))
	s.must(s.SetCircuitBreaker(s.ctx, wm.CircuitOpen))
	refused("the waiter", waiter)
	s.equal("the watermark", s.current(), mark(1, 0, 0, 1))
	s.end(holder)
	s.await(mark(0, 1, 0, 1))
	refused("a caller beside an idle connection", s.ask())
	s.must(s.SetCircuitBreaker(s.ctx, wm.CircuitHalfOpen))
	s.must(s.SetCircuitBreaker(s.ctx, wm.CircuitClosed))
	s.hold(1)
}

func halfOpenBreakerAdmitsAFewProbes(s *subject) {
	s.end(s.hold(8))
	s.await(mark(0, 8, 0, 8))
	s.must(s.SetCircuitBreaker(s.ctx, wm.CircuitOpen))
	s.must(s.SetCircuitBreaker(s.ctx, wm.CircuitHalfOpen))
	probes := s.hold(1)
	for l := s.ask(); !errors.Is(l.outcome(), pool.ErrCircuitOpen); l = s.ask() {
		s.must(l.outcome())
		if probes = append(probes, l); len(probes) == 8 {
			s.t.Fatal("a half-open breaker admitted everyone")
		}
	}
	s.end(probes)
	s.await(mark(0, 8, 0, 8))
	if state := s.circuit(); state != wm.CircuitClosed {
		s.t.Fatalf("after its probes succeeded, the breaker is %v", state)
	}
}

func aDoneContextFailsEveryMethod(s *subject) {
	s.end(s.hold(2))
	s.await(mark(0, 2, 0, 2))
	cancelled, cancel := context.WithCancel(s.ctx)
	cancel()
	expired, cancel := context.WithDeadline(s.ctx, time.Now().Add(-time.Second))
	defer cancel()
	for _, ctx := range []context.Context{cancelled, expired} {
		for name, err := range s.callAll(ctx) {
			if !errors.Is(err, ctx.Err()) {
				s.t.Errorf("%s returned %v, want %v", name, err, ctx.Err())
			}
		}
	}
	s.equal("the watermark", s.current(), mark(0, 2, 0, 2))
	s.hold(1)
}

func aClosedPoolFailsEveryMethod(s *subject) {
	s.end(s.hold(1))
	s.Close()
	s.ResetPeak()
	s.ResumeControl()
	for name, err := range s.callAll(s.ctx) {
		if !errors.Is(err, wm.ErrPoolClosed) {
			s.t.Errorf("%s returned %v, want ErrPoolClosed", name, err)
		}
	}
}

func methodsAreSafeUnderLoad(s *subject) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	var (
		borrowers   sync.WaitGroup
		stop        atomic.Bool
		inUse, done atomic.Int64
		seenAtOnce  [7]atomic.Bool
	)
	finish := func() { stop.Store(true); borrowers.Wait(); cancel() }
	defer finish()
	for range 10 {
		borrowers.Go(func() {
			for !stop.Load() {
				release, err := s.Acquire(ctx)
				if err != nil {
					s.t.Errorf("Acquire: %v", err)
					return
				}
				seenAtOnce[inUse.Add(1)].Store(true) // out of range if MaxCapacity is exceeded
				runtime.Gosched()
				inUse.Add(-1)
				release()
				done.Add(1)
			}
		})
	}
	for i := 0; (i < 30 || done.Load() < 300) && ctx.Err() == nil; i++ {
		s.resize(1 + i*5%6)
		_, err := s.DrainIdleConnections(ctx, i%3)
		s.must(err)
		s.must(s.SetCircuitBreaker(ctx, s.circuit()))
		for _, w := range []wm.Watermark{s.current(), s.peak()} {
			if min(w.ActiveConnections, w.IdleConnections, w.WaitingRequests) < 0 ||
				max(w.ActiveConnections, w.IdleConnections, w.MaxConnections) > 6 || w.WaitingRequests > 10 {
				s.t.Fatalf("impossible figures: %+v", w)
			}
		}
		time.Sleep(time.Millisecond)
	}
	finish()

	for n, peak := 6, s.peak(); n > peak.ActiveConnections; n-- {
		if seenAtOnce[n].Load() {
			s.t.Errorf("%d connections were in use at once, but the peak is %+v", n, peak)
		}
	}
	s.resize(6)
	s.hold(6) // no slot was lost
	s.await(mark(6, 0, 0, 6))
}
