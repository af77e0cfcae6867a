package pool

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
)

// The payments presets favour a steady latency over few connections: a warm
// minimum, a bounded wait and queue, a heartbeat, and a breaker that opens once
// acquires keep timing out and almost nothing completes. Add Dial, Close and Ping, and change what you like.
//
// A preset leaves MaxCapacity at zero. Its capacity holds while MaxConns is the preset's too.
// Another MaxConns is also the capacity, unless MaxCapacity is set.

const (
	presetTimeout = 5 * time.Second
	// How many callers one connection serves within the timeout, at 50 ms each.
	presetWaitersPerConn = int(presetTimeout / (50 * time.Millisecond))
)

// PaymentsSQL is the preset for a database: 50 connections, up to 100, with 10 kept idle.
func PaymentsSQL[T any]() Config[T] { return payments[T](setting.PaymentsSQL) }

// PaymentsCache is the preset for a cache: 20 connections, with 5 kept idle.
func PaymentsCache[T any]() Config[T] {
	return payments[T](setting.Sizes{MaxConns: 20, MaxCapacity: 20, MinIdle: 5})
}

// PaymentsRPC is the preset for downstream calls: 200 connections, 50 a route.
func PaymentsRPC[K comparable, T any]() GroupConfig[K, T] {
	return GroupConfig[K, T]{MaxConns: 200, Route: payments[T](setting.Sizes{MaxConns: 50, MaxCapacity: 50})}
}

func payments[T any](sizes setting.Sizes) Config[T] {
	return Config[T]{
		MaxConns:       sizes.MaxConns,
		MinIdle:        sizes.MinIdle,
		AcquireTimeout: presetTimeout,
		MaxWaiters:     presetWaitersPerConn * sizes.MaxConns,
		MaxIdleTime:    10 * time.Minute,
		MaxLifetime:    30 * time.Minute,
		Heartbeat:      30 * time.Second,
		Controller:     wm.Config{TripOnTimeouts: true},
		preset:         sizes,
	}
}
