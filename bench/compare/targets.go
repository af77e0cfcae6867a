package compare

import "time"

// These make the targets of fixed workloads. A class is given by its index.

func failAtMost(class, n int) Target {
	return func(r *Result) string {
		got := count(r.Calls[class], failed)
		return when(got > n, "%d of %d calls fail; the target is %d at most", got, len(r.Calls[class]), n)
	}
}

func failShareAtMost(class int, from time.Duration, share float64) Target {
	return func(r *Result) string {
		calls := between(r.Calls[class], from, forever)
		got := count(calls, failed)
		return when(len(calls) == 0 || float64(got) > share*float64(len(calls)),
			"%d of the %d calls from %v on fail; the target is %g%% at most", got, len(calls), from, 100*share)
	}
}

func serveAtLeast(class, n int) Target {
	return func(r *Result) string {
		got := count(r.Calls[class], Served.of)
		return when(got < n, "%d calls are served; the target is %d at least", got, n)
	}
}

func halfDoneAtMost(class, n int) Target {
	return func(r *Result) string {
		got := count(r.Calls[class], failedHalfDone)
		return when(got > n, "%d requests fail half done; the target is %d at most", got, n)
	}
}

func latencyAtMost(class int, quantile float64, limit time.Duration) Target {
	return func(r *Result) string {
		got := latency(r.Calls[class], quantile)
		return when(got > limit, "percentile %g of those served is %v; the target is %v at most", 100*quantile, short(got), short(limit))
	}
}

func dialsAtMost(n int) Target {
	return func(r *Result) string { return when(r.Dials > n, "%d dials; the target is %d at most", r.Dials, n) }
}

func backendsAtMost(n int) Target {
	return func(r *Result) string {
		return when(r.Backends > n, "%d backends at once; the target is %d at most", r.Backends, n)
	}
}

func breakerOpens(class int) Target {
	return func(r *Result) string { return when(count(r.Calls[class], Refused.of) == 0, "the breaker never opens") }
}

func refusalsEndBy(class int, limit time.Duration) Target {
	return func(r *Result) string {
		var last time.Duration
		for _, call := range r.Calls[class] {
			if call.Outcome == Refused {
				last = max(last, call.ended())
			}
		}
		return when(last > limit, "the breaker refuses until %v; the target is %v", last.Round(ms), limit)
	}
}
