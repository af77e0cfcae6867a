package compare

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
)

const (
	// A call that is still under way so long after the workload's end has failed.
	// That is longer than any of the pools' own timeouts.
	patience = 5 * time.Minute
	// Once the servers have closed, the callers and the pool must end within this time.
	windDown = 2 * time.Minute

	secondHost = "127.0.0.2"
)

var errUnfinished = errors.New("the call never ended")

// A run is one workload on one pool.
type run struct {
	workload *Workload
	hosts    [2]fakepg.Server
	pool     Pool
	began    time.Time
	callers  sync.WaitGroup

	mu     sync.Mutex
	result Result
	over   bool
}

// Run puts w on a pool, in virtual time. The error says that the pool did not
// open, or did not come to an end.
func Run(t *testing.T, w *Workload, open Opener) (result *Result, err error) {
	defer func() {
		if problem := recover(); problem != nil { // synctest panics if goroutines are left behind.
			err = errors.Join(err, fmt.Errorf("%v", problem))
		}
	}()
	r := &run{workload: w, result: Result{Calls: make([][]Call, len(w.Classes))}}
	synctest.Test(t, func(*testing.T) { err = r.play(open) })
	return &r.result, err
}

func (r *run) play(open Opener) error {
	w := r.workload
	healthy := w.Server
	healthy.Jitter = healthy.RoundTrip/20 + 20*time.Microsecond
	for i := range r.hosts {
		r.hosts[i].Seed = w.Seed<<8 + uint64(i)
		r.hosts[i].Set(healthy)
	}
	if !w.Pool.Warm { // The dials for a minimum must meet the faults that are there from the start.
		r.hosts[0].Set(w.behaviourAt(0, healthy))
	}
	if err := r.openPool(open); err != nil {
		return err
	}
	warmDials := r.dials()
	r.began = time.Now()
	stopFaults := r.scheduleFaults(healthy)
	synctest.Wait()
	for i := range w.Classes {
		r.startClass(i)
	}
	within(w.Duration+patience, r.callers.Wait)

	stopFaults()
	r.mu.Lock()
	r.over = true
	r.mu.Unlock()
	r.result.Dials = r.dials() - warmDials
	for i := range r.hosts {
		r.result.Backends = max(r.result.Backends, r.hosts[i].Counts().PeakOpen)
		r.hosts[i].Close()
	}
	if !within(windDown, r.callers.Wait) || !within(windDown, r.pool.Close) {
		return errors.New("a caller or Close is stuck although the server has gone")
	}
	time.Sleep(windDown) // pgconn's own goroutines end meanwhile.
	return nil
}

func (r *run) now() time.Duration { return time.Since(r.began) }

func (r *run) dials() int { return r.hosts[0].Counts().Dials + r.hosts[1].Counts().Dials }

func within(d time.Duration, f func()) (finished bool) {
	done := make(chan struct{})
	go func() {
		f()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

func (r *run) openPool(open Opener) error {
	s := r.workload.Pool
	server, err := pgx.ParseConfig(fakepg.DSN + when(s.TwoHosts, "host=127.0.0.1,%s ", secondHost) + s.Keywords)
	if err != nil {
		return err
	}
	var lookups atomic.Int64
	server.LookupFunc = func(_ context.Context, host string) ([]string, error) {
		if s.SharedName && lookups.Add(1)%3 == 0 {
			host = secondHost
		}
		return []string{host}, nil
	}
	server.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(address, secondHost) {
			return r.hosts[1].Dial(ctx, network, address)
		}
		return r.hosts[0].Dial(ctx, network, address)
	}
	if r.pool, err = open(s, server); err != nil || !s.Warm {
		return err
	}
	return r.warm()
}

// warm opens the pool's connections all at once, and leaves them idle.
func (r *run) warm() error {
	conns, errs := make([]Conn, r.workload.Pool.Size), make([]error, r.workload.Pool.Size)
	var dialling sync.WaitGroup
	for i := range conns {
		dialling.Go(func() { conns[i], errs[i] = r.pool.Acquire(context.Background()) })
	}
	if !within(patience, dialling.Wait) {
		return errors.New("the pool does not lend as many connections as its size")
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, conn := range conns {
		conn.Release()
	}
	return nil
}

func (r *run) scheduleFaults(healthy fakepg.Behaviour) (stop func()) {
	var timers []*time.Timer
	host := &r.hosts[0]
	update := func() { host.Set(r.workload.behaviourAt(r.now(), healthy)) }
	for _, f := range r.workload.Faults {
		timers = append(timers, time.AfterFunc(f.At+f.Lasts, update), time.AfterFunc(f.At, func() {
			if update(); f.Strike != nil {
				f.Strike(host)
			}
		}))
	}
	return func() {
		for _, timer := range timers {
			timer.Stop()
		}
	}
}

func (r *run) record(class int, call Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over {
		call.Outcome, call.Err = Failed, errUnfinished
	}
	r.result.Calls[class] = append(r.result.Calls[class], call)
}
