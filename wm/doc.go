// Package wm is the watermark contract of a connection pool, and a controller
// that sizes and protects any pool that keeps it.
//
// [PoolWatermarker] is the contract. A [Controller] samples a pool through it,
// asks the [Policy], a pure function, what to do, and does it. It does more for
// a pool that is also a [Sampler], a [Warmer], a [Trimmer] or a [Tripper]. Each
// decision is an [Event].
//
// Tidemark's own pools run a controller themselves: their users need only
// [Config], to tune it.
package wm
