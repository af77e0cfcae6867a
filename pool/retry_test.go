package pool_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

type retryVerdictError struct {
	safe  bool
	cause error
}

func (e retryVerdictError) Error() string     { return fmt.Sprint("safe to retry: ", e.safe) }
func (e retryVerdictError) SafeToRetry() bool { return e.safe }
func (e retryVerdictError) Unwrap() error     { return e.cause }

var errNothingSent error = retryVerdictError{safe: true}

func newRetryBudget(t *testing.T, cfg pool.RetryConfig) *pool.RetryBudget {
	t.Helper()
	budget, err := pool.NewRetryBudget(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return budget
}

// retryTries counts the tries of one call that always fails with err.
func retryTries(ctx context.Context, t *testing.T, budget *pool.RetryBudget, err error) (tries int) {
	t.Helper()
	if got := budget.Do(ctx, func(context.Context) error { tries++; return err }); !errors.Is(got, err) {
		t.Errorf("Do returned %v, want %v", got, err)
	}
	return tries
}

func TestRetryRepeatsOnlyWhatWasNeverSent(t *testing.T) {
	for name, c := range map[string]struct {
		err   error
		tries int
	}{
		"success":                  {nil, 1},
		"plain error":              {errors.New("boom"), 1},
		"bare deadline":            {context.DeadlineExceeded, 1},
		"unsent":                   {errNothingSent, 3},
		"unsent, wrapped":          {fmt.Errorf("pay: %w", errNothingSent), 3},
		"sent":                     {retryVerdictError{}, 1},
		"sent, wrapping an unsent": {retryVerdictError{cause: errNothingSent}, 1},
		"joined with a sent":       {errors.Join(errNothingSent, errors.New("commit: EOF")), 1},
		"joined with an unsent":    {errors.Join(errNothingSent, errNothingSent), 3},
		"closed pool":              {retryVerdictError{true, pool.ErrClosed}, 1},
		"open breaker":             {retryVerdictError{true, pool.ErrCircuitOpen}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			if tries := retryTries(t.Context(), t, newRetryBudget(t, pool.RetryConfig{}), c.err); tries != c.tries {
				t.Errorf("%s: %d tries, want %d", name, tries, c.tries)
			}
		})
	}
}

func TestRetriesCannotMultiplyTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newRetryBudget(t, pool.RetryConfig{})
		var tries atomic.Int64
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				for range 100 {
					tries.Add(int64(retryTries(t.Context(), t, budget, errNothingSent)))
					time.Sleep(time.Second)
				}
			})
		}
		callers.Wait()
		if retries := tries.Load() - 2000; retries < 190 || retries > 210 {
			t.Errorf("%d retries for 2000 calls, want a tenth and at most the burst of 10 more", retries)
		}
	})
}

func TestRetryBudgetRefillsUpToItsBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newRetryBudget(t, pool.RetryConfig{Burst: 4, Attempts: 100})
		for _, c := range []struct{ successes, tries int }{{0, 5}, {0, 1}, {20, 3}, {1000, 5}} {
			for range c.successes {
				retryTries(t.Context(), t, budget, nil)
			}
			if tries := retryTries(t.Context(), t, budget, errNothingSent); tries != c.tries {
				t.Errorf("after %d successes: %d tries, want %d", c.successes, tries, c.tries)
			}
		}
	})
}

func TestRetryBacksOffWithinItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := newRetryBudget(t, pool.RetryConfig{Backoff: time.Second, Burst: 2})
		start := time.Now()
		short, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		defer cancel()
		if tries := retryTries(short, t, budget, errNothingSent); tries != 1 || time.Since(start) != 0 {
			t.Errorf("with no time for a pause: %d tries in %v", tries, time.Since(start))
		}
		cancelled, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		if tries := retryTries(cancelled, t, budget, errNothingSent); tries != 1 || time.Since(start) != time.Millisecond {
			t.Errorf("cancelled in the pause: %d tries in %v", tries, time.Since(start))
		}
		start = time.Now() // and neither of those was charged
		tries := retryTries(t.Context(), t, budget, errNothingSent)
		if took := time.Since(start); tries != 3 || took < 1500*time.Millisecond || took > 3*time.Second {
			t.Errorf("%d tries in %v, want 3 in 1.5 to 3 s", tries, took)
		}
	})
}

func TestRetryOutlastsAnAcquireTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := pool.New(pool.Config[int]{
			Dial:     func(context.Context) (int, error) { return 1, nil },
			Close:    func(int) error { return nil },
			MaxConns: 1, AcquireTimeout: time.Second,
		})
		if err != nil {
			t.Fatal(err)
		}
		defer p.Close()
		held, err := p.Acquire(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(1500*time.Millisecond, held.Release)
		budget, tries := newRetryBudget(t, pool.RetryConfig{}), 0
		use := func(ctx context.Context) error {
			tries++
			l, err := p.Acquire(ctx)
			if err == nil {
				l.Release()
			}
			return err
		}
		if err := budget.Do(t.Context(), use); err != nil || tries != 2 {
			t.Errorf("%v after %d tries, want success on the second", err, tries)
		}
		if err := p.SetCircuitBreaker(t.Context(), wm.CircuitOpen); err != nil {
			t.Fatal(err)
		}
		if err := budget.Do(t.Context(), use); !errors.Is(err, pool.ErrCircuitOpen) || tries != 3 {
			t.Errorf("%v after %d tries in all, want the open breaker at once", err, tries)
		}
	})
}

func TestRetryConfigErrorsNameTheField(t *testing.T) {
	for field, cfg := range map[string]pool.RetryConfig{
		"Percent": {Percent: 101}, "Burst": {Burst: -1}, "Attempts": {Attempts: -1}, "Backoff": {Backoff: -1},
	} {
		if _, err := pool.NewRetryBudget(cfg); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func ExampleRetryBudget() {
	budget, err := pool.NewRetryBudget(pool.RetryConfig{Backoff: time.Millisecond})
	if err != nil {
		panic(err)
	}
	dials := 0
	p, err := pool.New(pool.Config[string]{
		Dial: func(context.Context) (string, error) {
			if dials++; dials == 1 {
				return "", errors.New("connection refused")
			}
			return "a connection", nil
		},
		Close:    func(string) error { return nil },
		MaxConns: 1,
	})
	if err != nil {
		panic(err)
	}
	defer p.Close()

	err = budget.Do(context.Background(), func(ctx context.Context) error {
		lease, err := p.Acquire(ctx)
		if err != nil {
			fmt.Println(err)
			return err
		}
		defer lease.Release()
		fmt.Println("got", lease.Value())
		return nil
	})
	fmt.Println(err)
	// Output:
	// connection refused
	// got a connection
	// <nil>
}

func TestRetryIfAddsErrorsButNotThoseJoinedToOthers(t *testing.T) {
	conflict, inDoubt := errors.New("conflict"), errors.New("the commit is in doubt")
	for name, c := range map[string]struct {
		err   error
		tries int
	}{
		"accepted":              {fmt.Errorf("booking: %w", conflict), 3},
		"never sent":            {errNothingSent, 3},
		"either":                {errors.Join(conflict, errNothingSent), 3},
		"another error":         {inDoubt, 1},
		"beside another error":  {fmt.Errorf("booking: %w", errors.Join(conflict, inDoubt)), 1},
		"under an open breaker": {retryVerdictError{true, errors.Join(conflict, pool.ErrCircuitOpen)}, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			budget := newRetryBudget(t, pool.RetryConfig{RetryIf: func(err error) bool { return errors.Is(err, conflict) }})
			if got := retryTries(t.Context(), t, budget, c.err); got != c.tries {
				t.Errorf("%s: %d tries, want %d", name, got, c.tries)
			}
		})
	}
}
