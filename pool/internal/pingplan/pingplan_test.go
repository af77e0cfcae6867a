package pingplan_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/pingplan"
)

func TestTimeouts(t *testing.T) {
	const ms, s, m = time.Millisecond, time.Second, time.Minute
	type limits = [2]time.Duration // overdue, and timeout
	for name, c := range map[string]struct {
		fixed, heartbeat, deadline, dial, ping time.Duration
		forCaller, inBackground                limits
	}{
		"fixed":                       {fixed: 7 * ms, deadline: clock.Never, dial: s, forCaller: limits{7 * ms, 7 * ms}, inBackground: limits{7 * ms, 7 * ms}},
		"no deadline":                 {deadline: clock.Never, forCaller: limits{m, m}, inBackground: limits{s, m}},
		"a third":                     {deadline: 9 * s, forCaller: limits{3 * s, m}, inBackground: limits{s, m}},
		"half of a short one":         {deadline: s, forCaller: limits{500 * ms, m}, inBackground: limits{s, m}},
		"out of time":                 {deadline: ms, forCaller: limits{100 * ms, m}, inBackground: limits{s, m}},
		"far away, by the dials":      {deadline: s, dial: s, forCaller: limits{2 * s, m}, inBackground: limits{4 * s, m}},
		"slow dials, but quick pings": {deadline: s, dial: s, ping: 100 * ms, forCaller: limits{800 * ms, m}, inBackground: limits{1600 * ms, m}},
		"a heartbeat":                 {heartbeat: 30 * s, deadline: time.Hour, forCaller: limits{m, m}, inBackground: limits{s, 5 * s}},
		"a quick heartbeat":           {heartbeat: ms, deadline: time.Hour, forCaller: limits{m, m}, inBackground: limits{s, s}},
	} {
		timeouts := pingplan.Timeouts{Fixed: c.fixed, Heartbeat: c.heartbeat}
		if c.ping > 0 {
			timeouts.Record(c.ping)
		}
		if got := timeouts.ForCaller(0, c.deadline, c.dial); (limits{got.Overdue, got.Timeout}) != c.forCaller {
			t.Errorf("%s: a caller's ping gets %+v", name, got)
		}
		if got := timeouts.InBackground(c.dial); (limits{got.Overdue, got.Timeout}) != c.inBackground {
			t.Errorf("%s: a background ping gets %+v", name, got)
		}
	}
}

func TestNoMorePingsAreCutShortThanRoomIsNeeded(t *testing.T) {
	var (
		overdue pingplan.Overdue
		pings   [4]pingplan.Ping
		cut     string
	)
	overdue.End(&pings[0])
	for i := range pings {
		pings[i].Cancel = func() { cut += strconv.Itoa(i) }
		if added := overdue.Add(&pings[i]); added != (i > 0) {
			t.Errorf("ping %d: added %v", i, added)
		}
	}
	overdue.MakeRoom(1)
	overdue.MakeRoom(1)
	overdue.End(&pings[1])
	cut += " "
	if overdue.MakeRoom(9); cut != "1 23" || overdue.Len() != 2 {
		t.Errorf("cut %q, and %d are overdue", cut, overdue.Len())
	}
}
