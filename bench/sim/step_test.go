package sim

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/puddle/v2"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/pool"
)

// A step in the load looks like a spike at first, which needs no dials. But its callers keep coming.
func TestAStepInTheLoadCostsNoMoreWaitThanPuddle(t *testing.T) {
	const hold, dialTime = 20 * time.Millisecond, 500 * time.Millisecond
	dial := func(context.Context) (struct{}, error) { time.Sleep(dialTime); return struct{}{}, nil }
	totalWait := func(t *testing.T, seed uint64, acquire func(context.Context) (release func(), err error)) (total time.Duration) {
		const calm = 5 * time.Second
		trace := load.Poisson(seed, load.Steady(50, calm), load.Steady(2000, 3*time.Second))
		results := load.Start(time.Minute).Run(t.Context(), trace, func(ctx context.Context, acquired func()) error {
			release, err := acquire(ctx)
			if err != nil {
				t.Error(err)
				return err
			}
			defer release()
			acquired()
			time.Sleep(hold)
			return nil
		})
		for _, result := range results {
			total += result.Wait()
		}
		return total
	}
	// Telling the two apart takes 20 ms. At a limit of 50 puddle has started all its dials by then.
	for limit, most := range map[int]float64{50: 1.02, 100: 1, 400: 1} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			var ours, theirs time.Duration
			for seed := range uint64(3) {
				synctest.Test(t, func(t *testing.T) {
					p, err := pool.New(pool.Config[struct{}]{
						Dial: dial, Close: func(struct{}) error { return nil }, MaxConns: limit, DisableController: true,
					})
					if err != nil {
						t.Fatal(err)
					}
					defer p.Close()
					ours += totalWait(t, seed, func(ctx context.Context) (func(), error) {
						l, err := p.Acquire(ctx)
						return l.Release, err
					})
					rival, err := puddle.NewPool(&puddle.Config[struct{}]{Constructor: dial, Destructor: func(struct{}) {}, MaxSize: int32(limit)})
					if err != nil {
						t.Fatal(err)
					}
					defer rival.Close()
					theirs += totalWait(t, seed, func(ctx context.Context) (func(), error) {
						r, err := rival.Acquire(ctx)
						return r.Release, err
					})
				})
			}
			ratio := ours.Seconds() / theirs.Seconds()
			if t.Logf("%.3f times puddle's wait", ratio); ratio > most {
				t.Errorf("that is over %v", most)
			}
		})
	}
}
