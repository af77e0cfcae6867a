// Package wm has the interface through which a connection pool is measured and
// steered, and a controller that sizes any pool that implements it.
//
// Tidemark's own pools run a controller themselves, so their users need only
// [Config], to tune it, and [Event], to follow it.
//
// [PoolWatermarker] is the interface. A [Controller] samples a pool through it,
// asks the [Policy], a pure function, what to do, and does it. It does more for
// a pool that is also [Steerable], a [Sampler], a [Warmer], a [Trimmer] or a [Tripper].
//
// A pool's size is the number of connections that it has, and its limit the most
// that it may have. A loan is one use of a connection, from its acquire to its release,
// and the hold time is how long that takes.
//
// The policy has six rules. An event names what was done, not the rule:
//
//	Warm       opens connections ahead of demand                               EventWarm
//	Grow       raises the limit, unless ordinary statements slow down          EventResize
//	Relieve    searches for the server's best size while callers keep queueing EventResize
//	Shrink     closes unneeded connections, and lowers a raised limit          EventDrain, EventResize
//	Fall back  makes a shrinking pool pause part way, in case load returns
//	Trip       opens the breaker of an overloaded pool                         EventBreaker
//
// [EventHighMark] and [EventLowMark] only report that use has crossed a mark.
package wm
