package scenario

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/pool"
)

type closing struct {
	leaked, waiters int
	deadline        time.Duration
}

var closingVariants = variants{
	Base:  closing{leaked: 1, waiters: 4, deadline: 300 * ms},
	Small: closing{leaked: 2, waiters: 1, deadline: 20 * ms},
	Large: closing{leaked: 48, waiters: 2000, deadline: sec},
	Brief: closing{leaked: 2, waiters: 4, deadline: 100 * ms},
}

func (s closing) String() string {
	return fmt.Sprintf("Closing, with a %v deadline, while every connection is leaked and %d callers wait", s.deadline, s.waiters)
}
func (s closing) settings() subject.Settings { return subject.Settings{MaxConns: s.leaked} }

func (s closing) lines() []Line {
	return []Line{atMost(StillAsleep, 0), between(ReturnedAfter, inMillis(s.deadline), inMillis(s.deadline+20*ms)), atMost(Unreported, 0)}
}

func (s closing) run(r *rig) error {
	const queueing, grace = 200 * ms, sec
	release, err := r.hold(s.leaked, quickQuery)
	if err != nil {
		return err
	}
	g := load.Start(queueing + s.deadline + grace)
	waiters := meanwhile(func() load.Results { return r.play(g, load.Burst(s.waiters), quickQuery) })
	g.SleepUntil(r.ctx, queueing)

	var returned time.Duration
	began := g.Now()
	ctx, cancel := context.WithTimeout(r.ctx, s.deadline)
	defer cancel()
	shutdown := meanwhile(func() error {
		defer func() { returned = g.Now() }()
		return r.pool.Shutdown(ctx)
	})
	asleep := waiters().Where(func(r load.Result) bool { return errors.Is(r.Err, context.DeadlineExceeded) })
	g.SleepUntil(r.ctx, began+s.deadline+grace)
	released := g.Now()
	release()

	report := new(pool.ShutdownError)
	errors.As(shutdown(), &report) // otherwise it stays empty
	r.figures[StillAsleep], r.figures[Unreported], r.figures[ReturnedAfter] = size(asleep), float64(s.leaked-report.Out), never
	if returned < released {
		r.figures[ReturnedAfter] = inMillis(returned - began)
	}
	return nil
}
