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
			statements := c.statements(d)
			r.callers.Go(func() { r.request(c.baseContext(), i, statements) })
		}
	})
}

func (r *run) closedLoop(class int, d dice) {
	c := &r.workload.Classes[class]
	ctx := c.baseContext()
	if c.OneContext {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
	}
	time.Sleep(scale(c.Think+ms, d.Float64()))
	for r.now() < r.workload.Duration {
		if served := r.request(ctx, class, c.statements(d)); served {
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

// statements draws those of one request.
func (c *Class) statements(d dice) (statements []string) {
	if len(c.Parts) == 0 {
		return []string{c.statement(d, 1)}
	}
	whole := mean(c.Parts) * float64(len(c.Parts))
	for _, part := range c.Parts {
		statements = append(statements, c.statement(d, part/whole))
	}
	return statements
}

func (c *Class) statement(d dice, share float64) string {
	hold := scale(c.Hold, share*math.Exp(c.Sigma*d.NormFloat64()-c.Sigma*c.Sigma/2))
	if d.chance(share * c.StuckShare) {
		hold = time.Hour
	}
	if d.chance(c.WriteShare) {
		return fakepg.Write(hold)
	}
	return fakepg.Read(hold)
}

// request makes one request, with its further tries, and records it.
func (r *run) request(ctx context.Context, class int, statements []string) (served bool) {
	c := &r.workload.Classes[class]
	call := Call{Began: r.now()}
	for range max(c.Tries, 1) {
		var done int
		done, call.Outcome, call.Err = r.try(ctx, c, statements)
		call.Done = max(call.Done, done)
		if call.Outcome == Served {
			break
		}
	}
	call.Took = r.now() - call.Began
	r.record(class, call)
	return call.Outcome == Served
}

// try makes a request's calls until one fails, and returns how many worked.
func (r *run) try(ctx context.Context, c *Class, statements []string) (done int, outcome Outcome, err error) {
	if c.LimitEachCall {
		ctx = pool.WithRequest(ctx)
	} else {
		var cancel context.CancelFunc
		ctx, cancel = c.limited(ctx)
		defer cancel()
	}
	for done, statement := range statements {
		if done > 0 {
			time.Sleep(c.Pause)
		}
		if outcome, err := r.call(ctx, c, statement); outcome != Served {
			return done, outcome, err
		}
	}
	return len(statements), Served, nil
}

func (r *run) call(wait context.Context, c *Class, statement string) (Outcome, error) {
	if c.LimitEachCall {
		var cancel context.CancelFunc
		wait, cancel = c.limited(wait)
		defer cancel()
	}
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
	case errors.Is(err, pool.ErrTimeout) && wait.Err() == nil:
		return AcquireTimedOut, err
	default:
		return Failed, err
	}
}

// showsRequests reports whether a pool can tell which calls belong together. Under a context that never ends, it cannot.
func (c *Class) showsRequests() bool { return c.Limit != NoLimit }

func (c *Class) baseContext() context.Context {
	if c.Priority == pool.Normal {
		return context.Background()
	}
	return pool.WithPriority(context.Background(), c.Priority)
}

// limited returns a context that ends as the class's callers give up.
func (c *Class) limited(parent context.Context) (context.Context, context.CancelFunc) {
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
