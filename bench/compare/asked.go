package compare

import (
	"cmp"
	"slices"
	"time"
)

// The breaker's refusals must end so soon after the server works again.
const breakerRecovery = 150 * ms

// askedFor counts the failures of a class that the new pool's settings asked for.
// The acquire timeout and the breaker are an excuse only as far as the old pool
// kept callers waiting about as long. Otherwise a pool could starve a class, and pass.
func askedFor(w *Workload, class int, old *Result, calls []Call) int {
	asked, timeout := count(calls, QueueFull.of), w.Pool.acquireTimeout()
	if timeout == 0 {
		return asked
	}
	long, overdue := scale(timeout, 1/latencyMargin.times), 0
	for _, call := range old.Calls[class] {
		if w.Classes[class].Workers > 0 { // In that time a worker can time out again and again.
			overdue += int(min(call.Took, w.Duration-call.Began+timeout) / long)
		} else if call.Outcome == Served && call.Took >= long {
			overdue++
		}
	}
	asked += min(count(calls, AcquireTimedOut.of), overdue)
	for _, still := range standstills(old, long) {
		asked += count(calls, func(call Call) bool {
			return call.Outcome == Refused && call.ended() >= still.from+long && call.ended() <= still.to+breakerRecovery
		})
	}
	return asked
}

type period struct{ from, to time.Duration }

// standstills returns the periods in which a pool served nobody for long,
// although a call was waiting that it went on to serve.
func standstills(r *Result, long time.Duration) (periods []period) {
	served := slices.DeleteFunc(slices.Concat(r.Calls...), failed)
	slices.SortFunc(served, func(a, b Call) int { return cmp.Compare(a.ended(), b.ended()) })
	// The earliest start among the calls from here on is when the oldest of them began to wait.
	earliest := forever
	for i, call := range slices.Backward(served) {
		earliest = min(earliest, call.Began)
		from := earliest
		if i > 0 {
			from = max(from, served[i-1].ended())
		}
		if call.ended()-from >= long {
			periods = append(periods, period{from, call.ended()})
		}
	}
	return periods
}
