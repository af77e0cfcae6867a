package scenario

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

// requests overloads a pool with callers who pay, and then read the receipt under the same deadline.
type requests struct {
	conns                      int
	times                      float64 // the capacity offered
	pay, read, deadline, lasts time.Duration
}

var requestsVariants = variants{
	Base:  requests{conns: 6, times: 2, pay: 60 * ms, read: 6 * ms, deadline: 700 * ms, lasts: 20 * sec},
	Small: requests{conns: 2, times: 5, pay: 60 * ms, read: 6 * ms, deadline: 400 * ms, lasts: 10 * sec},
	Large: requests{conns: 48, times: 3, pay: 100 * ms, read: 10 * ms, deadline: 700 * ms, lasts: 20 * sec},
	Brief: requests{conns: 2, times: 3, pay: 30 * ms, read: 3 * ms, deadline: 300 * ms, lasts: 10 * sec},
}

func (s requests) String() string {
	return fmt.Sprintf("%g times the capacity offered for %v; requests of a %v and a %v query, %v deadlines", s.times, s.lasts, s.pay, s.read, s.deadline)
}
func (s requests) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (requests) lines() []Line { return []Line{atLeast(Goodput, 90), atMost(HalfDone, 5)} }

// The capacity leaves nothing for the round trips, so no pool can quite reach it.
func (s requests) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	capacity := float64(s.conns) / (s.pay + s.read).Seconds()
	trace := load.Even(load.Steady(s.times*capacity, s.lasts))
	// A result's HadConn says here that the payment was made.
	results := r.send(load.Start(s.deadline), trace, func(ctx context.Context, paid func()) error {
		if err := r.pool.Exec(ctx, subject.Sleep(s.pay), func() {}); err != nil {
			return err
		}
		paid()
		return r.pool.Exec(ctx, subject.Sleep(s.read), func() {})
	})
	percent := 100 / (capacity * s.lasts.Seconds())
	r.figures[Goodput] = percent * size(results.Served().EndedIn(s.pay, s.pay+s.lasts))
	r.figures[HalfDone] = percent * size(results.Failed().Where(func(r load.Result) bool { return r.HadConn }))
	return nil
}
