package compare

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
)

// startClass starts the callers of class i. Each open loop and each worker has
// its own dice, so that every pool is asked for the same statements.
func (r *run) startClass(i int) {
	c := &r.workload.Classes[i]
	diceOf := func(worker int) dice {
		return dice{rand.New(rand.NewPCG(r.workload.Seed, uint64(i+1)<<32|uint64(worker)))}
	}
	for worker := range c.Workers {
		r.callers.Go(func() { r.closedLoop(i, diceOf(worker+1)) })
	}
	r.callers.Go(func() {
		d := diceOf(0)
		for _, at := range c.arrivalTimes(d) {
			time.Sleep(at - r.now())
			statement := c.statement(d)
			r.callers.Go(func() { r.call(i, statement) })
		}
	})
}

func (r *run) closedLoop(class int, d dice) {
	c := &r.workload.Classes[class]
	time.Sleep(scale(c.Think+ms, d.Float64()))
	for r.now() < r.workload.Duration {
		if served := r.call(class, c.statement(d)); served {
			time.Sleep(c.Think)
		} else {
			time.Sleep(max(c.Backoff, 10*ms))
		}
	}
}

func (c *Class) arrivalTimes(d dice) (times []time.Duration) {
	for _, a := range c.Arrivals {
		for i := range a.Calls {
			position := d.Float64()
			if a.Even {
				position = float64(i) / float64(a.Calls)
			}
			// The calls of a burst are a microsecond apart, so that they have an order.
			times = append(times, a.From+scale(a.To-a.From, position)+time.Duration(i)*time.Microsecond)
		}
	}
	slices.Sort(times)
	return times
}

func (c *Class) statement(d dice) string {
	hold := scale(c.Hold, math.Exp(c.Sigma*d.NormFloat64()-c.Sigma*c.Sigma/2))
	if d.chance(c.StuckShare) {
		hold = time.Hour
	}
	if d.chance(c.WriteShare) {
		return fakepg.Write(hold)
	}
	return fakepg.Read(hold)
}

// call makes one call, with its further tries, and records it.
func (r *run) call(class int, statement string) (served bool) {
	c := &r.workload.Classes[class]
	call := Call{Began: r.now()}
	for range max(c.Tries, 1) {
		if call.Outcome, call.Err = r.try(c, statement); call.Outcome == Served {
			break
		}
	}
	call.Took = r.now() - call.Began
	r.record(class, call)
	return call.Outcome == Served
}

func (r *run) try(c *Class, statement string) (Outcome, error) {
	began := r.now()
	wait, cancel := c.context()
	defer cancel()
	work := wait
	if c.Limit == AcquireDeadline {
		work = context.Background()
	}
	switch err := r.use(wait, work, c, statement); {
	case err == nil:
		return Served, nil
	case errors.Is(err, pool.ErrCircuitOpen):
		return Refused, err
	case errors.Is(err, pool.ErrQueueFull):
		return QueueFull, err
	case errors.Is(err, pool.ErrTimeout) && (c.Limit == NoLimit || r.now()-began < c.Allowance):
		return AcquireTimedOut, err
	default:
		return Failed, err
	}
}

func (c *Class) context() (context.Context, context.CancelFunc) {
	parent := context.Background()
	if c.Priority != pool.Normal {
		parent = pool.WithPriority(parent, c.Priority)
	}
	switch c.Limit {
	case NoLimit:
		return parent, func() {}
	case Cancel:
		ctx, cancel := context.WithCancel(parent)
		timer := time.AfterFunc(c.Allowance, cancel)
		return ctx, func() {
			timer.Stop()
			cancel()
		}
	}
	return context.WithTimeout(parent, c.Allowance)
}

// use gets connections under the context wait, and runs statements under work.
func (r *run) use(wait, work context.Context, c *Class, statement string) error {
	if c.Limit != AcquireDeadline && !c.Nested && !c.Serializable && c.Linger == 0 {
		return r.pool.Exec(work, statement)
	}
	conn, err := r.pool.Acquire(wait)
	if err != nil {
		return err
	}
	defer conn.Release()
	defer time.Sleep(c.Linger)
	if c.Serializable {
		if err := conn.Exec(work, fakepg.BeginSerializable); err != nil {
			return err
		}
	}
	if c.Nested {
		err = r.useSecond(wait, work)
	}
	if err == nil {
		err = conn.Exec(work, statement)
	}
	switch {
	case !c.Serializable:
		return err
	case err != nil:
		_ = conn.Exec(work, "rollback") // The first error is the call's.
		return err
	}
	return conn.Exec(work, "commit")
}

func (r *run) useSecond(wait, work context.Context) error {
	conn, err := r.pool.Acquire(wait)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.Exec(work, fakepg.Read(ms))
}
