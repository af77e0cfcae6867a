package wm_test

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/wm"
)

// The controller runs against any pool that keeps the contract.
func ExampleController() {
	var busy wm.PoolWatermarker = &plainPool{limit: 10, demand: 9}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	controller, err := wm.NewController(busy, wm.Bounds{MaxConns: 10, MaxCapacity: 20}, wm.Config{}, wm.Hooks{
		OnEvent: func(e wm.Event) {
			if e.Kind == wm.EventResize {
				fmt.Printf("limit %d: %s\n", e.Count, e.Reason)
				stop()
			}
		},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(controller.Run(ctx))
	// Output:
	// limit 11: 9 of 10 connections in use is at or above the high mark
	// context canceled
}

// The policy needs neither a pool nor a clock.
func ExamplePolicy_Decide() {
	policy, err := wm.NewPolicy(wm.Bounds{MaxConns: 50}, wm.Config{})
	if err != nil {
		panic(err)
	}
	sample := wm.Sample{Current: wm.Watermark{ActiveConnections: 9, IdleConnections: 1, MaxConnections: 50}}

	var state wm.State
	var decision wm.Decision
	for now := time.Unix(0, 0); len(decision.Actions) == 0; now = now.Add(decision.Next) {
		state, decision = policy.Decide(state, sample, now)
	}
	fmt.Println(decision.Actions[0].Kind, decision.Actions[0].Count)
	// Output: warm 5
}
