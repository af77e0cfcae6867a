package scenario

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// This file has the scenarios in which the server goes away, and says so.

type killed struct {
	conns int
	gap   time.Duration
}

var killedVariants = variants{
	Base:  killed{conns: 16, gap: 50 * ms},
	Small: killed{conns: 4, gap: 5 * ms},
	Large: killed{conns: 64, gap: 300 * ms},
	Brief: killed{conns: 4, gap: 300 * ms},
}

func (k killed) String() string {
	return fmt.Sprintf("All backends killed while idle, %d queries %v later", k.conns, k.gap)
}
func (k killed) settings() subject.Settings { return subject.Settings{MaxConns: k.conns} }
func (killed) lines() []Line                { return []Line{atMost(Failed, 0)} }

func (k killed) run(r *rig) error {
	if err := r.warm(k.conns); err != nil {
		return err
	}
	if n, err := r.login.KillBackends(); err != nil {
		return err
	} else if n != k.conns {
		return fmt.Errorf("killed %d backends, not %d", n, k.conns)
	}
	// The gap starts once the proxy has passed the hang-ups on.
	for g := load.Start(0); r.network.Counts().Open > 0 && r.ctx.Err() == nil; r.pause(ms) {
		if g.Now() > patient {
			return errors.New("the killed backends have not hung up")
		}
	}
	r.pause(k.gap)
	r.figures[Failed] = size(r.play(load.Start(patient), load.Burst(k.conns), quickQuery).Failed())
	return nil
}

type restart struct {
	conns        int
	rate         float64
	query, lasts time.Duration
}

var restartVariants = variants{
	Base:  restart{conns: 16, rate: 500, lasts: 3 * sec},
	Small: restart{conns: 4, rate: 100, query: 10 * ms, lasts: 3 * sec},
	Large: restart{conns: 48, rate: 1000, query: 10 * ms, lasts: 4 * sec},
	Brief: restart{conns: 4, rate: 100, lasts: 1500 * ms},
}

func (s restart) String() string {
	return fmt.Sprintf("Fast restart under %.0f requests/s, each a %v sleep", s.rate, s.query)
}

func (s restart) settings() subject.Settings {
	return subject.Settings{MaxConns: s.conns, AcquireTimeout: patient}
}

// In flight are the requests under way, and those of the 10 ms in which the backends end.
func (s restart) lines() []Line {
	return []Line{atMost(Failed, math.Round(s.rate*(s.query+10*ms).Seconds())), shown(Outage), shown(Worst)}
}

func (s restart) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	g := load.Start(patient)
	results := meanwhile(func() load.Results { return r.play(g, load.Even(load.Steady(s.rate, s.lasts)), subject.Sleep(s.query)) })
	g.SleepUntil(r.ctx, s.lasts/4)
	began := g.Now()
	err := r.server.Restart(testserver.Fast)
	down := g.Now() - began
	all := results()
	r.figures[Failed], r.figures[Outage], r.figures[Worst] = size(all.Failed()), inMillis(down), inMillis(all.Max(load.Result.Latency))
	return err
}

type refused struct {
	conns, callers int
	outage         time.Duration
}

var refusedVariants = variants{
	Base:  refused{conns: 16, callers: 64, outage: 5 * sec},
	Small: refused{conns: 4, callers: 8, outage: 1750 * ms},
	Large: refused{conns: 48, callers: 256, outage: 8 * sec},
	Brief: refused{conns: 4, callers: 16, outage: 1500 * ms},
}

func (s refused) String() string {
	return fmt.Sprintf("Server refuses for %v; %d callers retry", s.outage, s.callers)
}
func (s refused) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (s refused) lines() []Line {
	return []Line{atMost(Dials, 20*s.outage.Seconds()), atMost(FirstSuccess, 150), atMost(FailedLater, 0)}
}

func (s refused) run(r *rig) error {
	const retryAfter, aftermath = 10 * ms, 500 * ms
	if err := r.warm(s.conns); err != nil {
		return err
	}
	r.network.Refuse()
	r.network.Cut()
	g := load.Start(patient)
	results := meanwhile(func() load.Results {
		return g.Callers(r.ctx, s.callers, retryAfter, s.outage+aftermath, r.request(quickQuery))
	})
	g.SleepUntil(r.ctx, s.outage)
	dials, returning := r.dials(), g.Now()
	r.network.Restore()
	returned := g.Now()
	all := results()
	r.figures[Dials], r.figures[FirstSuccess] = dials, firstSuccess(all, returning)
	r.figures[FailedLater] = size(all.PlannedIn(returned, math.MaxInt64).Failed())
	return nil
}
