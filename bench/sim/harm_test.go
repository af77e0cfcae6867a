package sim

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
)

// These tests saturate a pool whose server has room, so that any lower limit only does harm.

func onRoomyServer(t *testing.T, size int, open opener, use func(context.Context, subject)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := open(t, newServer(scaled{size: 1, pace: 1, seed: 1}.base(size, size, 20, 0)), 0)
		defer p.close()
		use(t.Context(), p)
	})
}

func holding(p subject, hold func() time.Duration) load.Request {
	return func(ctx context.Context, acquired func()) error {
		end, err := p.acquire(ctx)
		if err != nil {
			return err
		}
		acquired()
		select {
		case <-time.After(hold()):
		case <-ctx.Done():
			err = ctx.Err()
		}
		end(err)
		return err
	}
}

func TestShortCallsDoNotCostLongOnesTheirConnections(t *testing.T) {
	const size, lasts = 20, time.Minute
	longCalls := func(open opener) (served int) {
		onRoomyServer(t, size, open, func(ctx context.Context, p subject) {
			var mu sync.Mutex
			holds := random(1, 6)
			long := holding(p, func() time.Duration {
				mu.Lock()
				defer mu.Unlock()
				return scale(100*time.Millisecond, 0.5+holds.Float64())
			})
			var workers sync.WaitGroup
			workers.Go(func() { served = len(load.Start(time.Hour).Callers(ctx, 24, 0, lasts, long)) })
			time.Sleep(time.Second) // the sudden change in the mix looks like a knee for one cycle
			short := holding(p, func() time.Duration { return time.Millisecond })
			if failed := load.Start(300*time.Millisecond).Run(ctx, load.Even(load.Steady(600, lasts-time.Second)), short).Failed(); len(failed) > 0 {
				t.Errorf("%d short calls failed", len(failed))
			}
			workers.Wait()
		})
		return served
	}
	mine, fixed := longCalls(ours), longCalls(fixedAt(size))
	t.Logf("%d long calls were served, and %d on a fixed pool", mine, fixed)
	if mine < fixed*95/100 {
		t.Error("want 95% at least")
	}
}

func TestASwingThatFailsCallersIsNotSoonRepeated(t *testing.T) {
	onRoomyServer(t, 10, ours, func(ctx context.Context, p subject) {
		for range 6 {
			end, err := p.acquire(ctx)
			if err != nil {
				t.Error(err)
				return
			}
			defer end(nil)
		}
		calls := load.Start(100*time.Millisecond).Callers(ctx, 12, 0, 5*time.Minute, holding(p, func() time.Duration { return 20 * time.Millisecond }))
		t.Logf("%d of %d calls failed", len(calls.Failed()), len(calls))
		if len(calls.Failed()) > len(calls)/1000 {
			t.Error("want one in a thousand at most")
		}
	})
}
