package pool_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/pool"
)

// bench/compare has requests of every length on the front ends. These are the shapes that it lacks.

const (
	requestsLast    = 30 * time.Second
	requestDeadline = 700 * ms
)

// offerRequests sends so many times the capacity, in requests a second, and checks that they are answered
// whole. A request calls begun once its first call has worked.
func offerRequests(t *testing.T, times, capacity float64, request func(ctx context.Context, begun func()) error) {
	t.Helper()
	trace := load.Poisson(1, load.Steady(times*capacity, requestsLast))
	results := load.Start(requestDeadline).Run(t.Context(), trace, request)
	most := capacity * requestsLast.Seconds()
	answered := float64(len(results.Served().EndedIn(0, requestsLast)))
	halfDone := float64(len(results.Failed().Where(func(r load.Result) bool { return r.HadConn })))
	if answered < 0.9*most || halfDone > 0.05*most {
		t.Errorf("of a capacity of %.0f, %.0f are answered and %.0f fail half done", most, answered, halfDone)
	}
}

func TestOverloadFinishesRequestsThatFanOut(t *testing.T) {
	for _, times := range []float64{2, 5} {
		bubble(t, config{MaxConns: 6}, behaviour{DialTime: 5 * ms}, func(r *rig) {
			offerRequests(r.T, times, 6/0.040, func(ctx context.Context, begun func()) error {
				var calls sync.WaitGroup
				var failures [3]error
				begun = sync.OnceFunc(begun)
				for i := range failures {
					calls.Go(func() { failures[i] = r.query(10*ms)(ctx, begun) })
				}
				calls.Wait()
				if err := errors.Join(failures[:]...); err != nil {
					return err
				}
				return r.query(10*ms)(ctx, begun)
			})
		})
	}
}

func TestOverloadFinishesRequestsHoweverTheyGiveUp(t *testing.T) {
	cancelAfter := func(ctx context.Context, d time.Duration) context.Context {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		time.AfterFunc(d, cancel)
		return ctx
	}
	type patience = func() time.Duration
	for name, c := range map[string]struct {
		maxWaiters int
		eachCall   time.Duration
		context    func(context.Context, patience) context.Context
	}{
		"clients of varied patience":      {context: func(ctx context.Context, p patience) context.Context { return cancelAfter(ctx, p()) }},
		"long timeouts under a deadline":  {eachCall: 5 * time.Second, context: func(ctx context.Context, _ patience) context.Context { return ctx }},
		"short timeouts under a deadline": {eachCall: 500 * ms, context: func(ctx context.Context, _ patience) context.Context { return pool.WithRequest(ctx) }},
		"timeouts under a cancellation": {eachCall: 5 * time.Second, context: func(ctx context.Context, _ patience) context.Context {
			return pool.WithRequest(cancelAfter(ctx, requestDeadline))
		}},
		"a bounded queue": {maxWaiters: 30, context: func(ctx context.Context, _ patience) context.Context { return ctx }},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, config{MaxConns: 4, MaxWaiters: c.maxWaiters}, behaviour{DialTime: 5 * ms}, func(r *rig) {
				varied := uniform(300*ms, time.Second)
				offerRequests(r.T, 2, 4/0.030, func(ctx context.Context, begun func()) (err error) {
					ctx = c.context(ctx, varied)
					for call := 0; call < 3 && err == nil; call++ {
						time.Sleep(2 * ms)
						limited, cancel := ctx, func() {}
						if c.eachCall > 0 {
							limited, cancel = context.WithTimeout(ctx, c.eachCall)
						}
						if err = r.query(10*ms)(limited, func() {}); err == nil {
							begun()
						}
						cancel()
					}
					return err
				})
			})
		})
	}
}

func TestAGroupFinishesRequestsThatCallSeveralRoutes(t *testing.T) {
	for _, routes := range [][]string{{"a", "a"}, {"a", "b"}} {
		for _, eachCall := range []bool{false, true} {
			groupCase(t, fmt.Sprint(routes, eachCall), func(t *testing.T) {
				r := (&groupRig{overall: 6, perRoute: 3, dialTime: 5 * ms}).start(t)
				call := func(ctx context.Context, route string) error {
					if eachCall {
						var cancel context.CancelFunc
						ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), requestDeadline)
						defer cancel()
					}
					l, err := r.Acquire(ctx, route)
					if err == nil {
						defer l.Release()
						err = l.Value().Use(ctx, 15*ms)
					}
					return err
				}
				capacity := 3 / 0.015
				if routes[0] == routes[1] {
					capacity /= 2
				}
				offerRequests(t, 3, capacity, func(ctx context.Context, begun func()) error {
					if eachCall {
						ctx = pool.WithRequest(ctx)
					}
					if err := call(ctx, routes[0]); err != nil {
						return err
					}
					begun()
					return call(ctx, routes[1])
				})
			})
		}
	}
}

// The workers' contexts are of the same sort as the requests', so only their long life tells them apart.
func TestWorkersThatLoopOnOneContextStarveNobody(t *testing.T) {
	for _, marked := range []bool{false, true} {
		bubble(t, config{MaxConns: 4}, behaviour{}, func(r *rig) {
			var workers sync.WaitGroup
			var workerCalls, requests atomic.Int64
			running, stop := context.WithCancel(r.Context())
			for range 8 {
				ctx, cancel := context.WithCancel(running)
				defer cancel()
				if marked {
					ctx = pool.WithRequest(ctx)
				}
				workers.Go(func() {
					for r.query(10*ms)(ctx, func() {}) == nil {
						workerCalls.Add(1)
					}
				})
			}
			r.offer(800, requestsLast, requestDeadline, func(timed context.Context, acquired func()) error {
				ctx, cancel := context.WithCancel(context.Background())
				defer cancel()
				defer context.AfterFunc(timed, cancel)()
				err := r.query(10*ms)(ctx, acquired)
				if err == nil {
					requests.Add(1)
				}
				return err
			})
			stop()
			workers.Wait()
			synctest.Wait()
			// In order of arrival each worker would have a turn for each wait of requestDeadline.
			turns, inOrder := int64(4*requestsLast/(10*ms)), int64(8*requestsLast/requestDeadline)
			between(r, "requests served", requests.Load(), turns*8/10, 2*turns)
			between(r, "calls of workers", workerCalls.Load(), inOrder*9/10, turns/5)
		})
	}
}
