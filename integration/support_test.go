package integration_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// patience is far longer than anything here takes, even on a loaded machine.
const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPool(t *testing.T, dsn string, edits ...func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(dsn)
	check(t, err)
	config.Logger = slog.New(slog.DiscardHandler)
	for _, edit := range edits {
		edit(config)
	}
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	check(t, err)
	t.Cleanup(p.Close)
	return p
}

// repeat has n goroutines call request over and over, until stop or the end of
// the test. Stopping waits for the requests under way and cancels none.
func repeat(t *testing.T, n int, request func(ctx context.Context)) (stop func()) {
	running, end := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range n {
		callers.Go(func() {
			for running.Err() == nil {
				ctx, cancel := context.WithTimeout(context.Background(), patience)
				request(ctx)
				cancel()
			}
		})
	}
	stop = func() {
		end()
		callers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// outcomes counts the results of concurrent requests.
type outcomes struct {
	mu        sync.Mutex
	successes int
	failures  []error
}

func (o *outcomes) record(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil {
		o.failures = append(o.failures, err)
	} else {
		o.successes++
	}
}

func (o *outcomes) total() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.successes + len(o.failures)
}

func (o *outcomes) wantNoFailure(t *testing.T, who string) {
	t.Helper()
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.failures); n > 0 {
		t.Errorf("%s: %d of %d requests failed, the first with: %v", who, n, n+o.successes, o.failures[0])
	}
}
