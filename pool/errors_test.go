package pool_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

func TestRefusalsAreDistinctAndSafeToRetry(t *testing.T) {
	bubble(t, config{MaxConns: 1, MaxWaiters: 1}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		got := map[error]error{fakeconn.ErrRefused: r.ask().wait().err}
		r.server.Set(behaviour{})
		l, waiter := r.take(), r.askWith(r.within(time.Second))
		got[pool.ErrQueueFull] = r.ask().err
		got[pool.ErrTimeout] = waiter.wait().err
		r.must(r.SetCircuitBreaker(r.Context(), wm.CircuitOpen))
		got[pool.ErrCircuitOpen] = r.ask().err
		l.Release()
		r.Close()
		got[wm.ErrPoolClosed] = r.ask().err

		for kind, err := range got {
			for other := range got {
				r.equal(err.Error()+" matches "+other.Error(), errors.Is(err, other), errors.Is(kind, other))
			}
			timeout := errors.Is(kind, pool.ErrTimeout)
			r.equal(err.Error()+" is a timeout", [2]bool{errors.Is(err, context.DeadlineExceeded), os.IsTimeout(err)}, [2]bool{timeout, timeout})
			var netErr net.Error
			r.equal(err.Error()+" is a net.Error that timed out", errors.As(err, &netErr) && netErr.Timeout(), timeout)
			var safe interface{ SafeToRetry() bool }
			r.equal(err.Error()+" is safe to retry", errors.As(err, &safe) && safe.SafeToRetry(), true)
		}
	})
}

func (r *rig) mentions(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestATimeoutGivesTheCountsAndWrapsTheLastDialError(t *testing.T) {
	bubble(t, config{MaxConns: 5, AcquireTimeout: time.Second}, behaviour{}, func(r *rig) {
		r.hold(2)
		r.server.Set(behaviour{DialErr: &os.PathError{Op: "dial", Path: "socket", Err: fakeconn.ErrRefused}})
		first := r.ask()
		r.pass(ms)
		r.askMany(3)
		r.is(first.wait().err, pool.ErrTimeout, context.DeadlineExceeded, fakeconn.ErrRefused)
		var (
			refusal *pool.Error
			cause   *os.PathError
		)
		r.equal("types in the chain", errors.As(first.err, &refusal) && errors.As(first.err, &cause), true)
		r.equal("counts", refusal.Watermark, wm.Watermark{ActiveConnections: 2, WaitingRequests: 3, MaxConnections: 5, UtilizationPercent: 40})
		r.mentions(first.err.Error(), "active 2, idle 0, waiting 3, limit 5", fakeconn.ErrRefused.Error())
	})
}

func TestATimeoutDoesNotBlameADialErrorThatHasPassed(t *testing.T) {
	bubble(t, config{MaxConns: 1}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.ask().wait()
		r.server.Set(behaviour{})
		r.take()
		r.equal("cause", errors.Unwrap(r.askWith(r.within(ms)).wait().err), nil)
	})
}
