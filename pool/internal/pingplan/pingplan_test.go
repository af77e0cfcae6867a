package pingplan_test

import (
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/pingplan"
)

func TestTimeouts(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for name, c := range map[string]struct {
		fixed, deadline, dial, ping time.Duration
		forCaller, inBackground     time.Duration
		openEnded                   bool
	}{
		"fixed":                       {fixed: 7 * ms, deadline: clock.Never, dial: s, forCaller: 7 * ms, inBackground: 7 * ms},
		"no deadline":                 {deadline: clock.Never, forCaller: time.Minute, openEnded: true, inBackground: s},
		"a third":                     {deadline: 9 * s, forCaller: 3 * s, inBackground: s},
		"two fifths of a short one":   {deadline: s, forCaller: 400 * ms, inBackground: s},
		"at most a minute":            {deadline: time.Hour, forCaller: time.Minute, inBackground: s},
		"out of time":                 {deadline: ms, forCaller: 100 * ms, inBackground: s},
		"far away, by the dials":      {deadline: s, dial: s, forCaller: 2 * s, inBackground: 4 * s},
		"slow dials, but quick pings": {deadline: s, dial: s, ping: 100 * ms, forCaller: 800 * ms, inBackground: 1600 * ms},
	} {
		timeouts := pingplan.Timeouts{Fixed: c.fixed}
		if c.ping > 0 {
			timeouts.Succeeded(c.ping)
		}
		if got, openEnded := timeouts.ForCaller(0, c.deadline, c.dial); got != c.forCaller || openEnded != c.openEnded {
			t.Errorf("%s: a caller's ping gets %v, open-ended %v", name, got, openEnded)
		}
		if got := timeouts.InBackground(c.dial); got != c.inBackground {
			t.Errorf("%s: a background ping gets %v", name, got)
		}
	}
}
