// Package wm is the watermark contract of a connection pool, and a controller
// that sizes and protects any pool that keeps it.
//
// [PoolWatermarker] is the contract. A [Controller] samples a pool through it,
// asks the [Policy], a pure function, what to do, and does it. It does more for
// a pool that is also a [Sampler], a [Warmer], a [Trimmer] or a [Tripper]. Each
// decision is an [Event].
//
// The policy has six rules, each in a file of its own. An event names what was done, not the rule:
//
//	Warm       dials ahead of demand                                          EventWarm
//	Grow       raises the limit while holds get no longer                     EventResize
//	Relieve    searches for the server's best size while a queue stands       EventResize
//	Shrink     closes unneeded connections, and lowers a raised limit         EventDrain, EventResize
//	Fall back  makes a shrinking pool pause part way, in case load returns
//	Trip       opens the breaker of an overloaded pool                        EventBreaker
//
// Beside them, marks.go reports each crossing of a mark, and changes nothing.
//
// A pool's size is the connections that it has, and its limit the most that it may have.
//
// Tidemark's own pools run a controller themselves: their users need only
// [Config], to tune it.
package wm
