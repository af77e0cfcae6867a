package topology

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	ms        = time.Millisecond
	roundTrip = ms
)

var errDown = errors.New("connection refused")

// A fake is a host in virtual time. Unless it is frozen, its log grows by a byte each microsecond.
type fake struct {
	name                string
	polls, load, resets atomic.Int64

	mu sync.Mutex
	state
}

type state struct {
	Server
	isPrimary    bool
	down, silent bool
	latency      time.Duration
	lag          time.Duration // how far its log trails the clock
	frozenAt     time.Time
	suspended    error
	suspensions  int
	redials      int
}

func (f *fake) set(change func(*state)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.state)
}

func (f *fake) get() (s state) {
	f.set(func(now *state) { s = *now })
	return s
}

func positionAt(t time.Time) int64 { return t.UnixMicro() }

func (s state) position() int64 {
	if !s.frozenAt.IsZero() {
		return positionAt(s.frozenAt)
	}
	return positionAt(time.Now().Add(-s.lag))
}

func (f *fake) Name() string { return f.name }
func (f *fake) Load() int    { return int(f.load.Load()) }
func (f *fake) Reset()       { f.resets.Add(1) }

func (f *fake) Suspend(cause error) {
	f.set(func(s *state) {
		if s.suspended = cause; cause != nil {
			s.suspensions++
		}
	})
}

func (f *fake) Poll(ctx context.Context, anew bool) (report Report, err error) {
	f.polls.Add(1)
	if anew {
		f.set(func(s *state) { s.redials++ })
	}
	err = f.exchange(ctx, func(s state) { report = Report{s.Server, s.isPrimary, s.position()} })
	return report, err
}

// exchange takes a round trip, in the middle of which the server answers.
func (f *fake) exchange(ctx context.Context, answer func(state)) error {
	s := f.get()
	if s.silent {
		<-ctx.Done()
		return ctx.Err()
	}
	time.Sleep(s.latency / 2)
	defer time.Sleep(s.latency / 2)
	if s = f.get(); s.down {
		return errDown
	}
	answer(s)
	return nil
}

// passes does what CheckSQL does for a position.
func (f *fake) passes(check [][]byte) bool {
	position := int64(binary.BigEndian.Uint64(check[1]))
	for range naps {
		if f.get().position() >= position {
			return true
		}
		time.Sleep(leastPatience / naps)
	}
	return false
}

func primary(name string) *fake {
	f := replica(name)
	f.isPrimary = true
	return f
}

// replica returns one whose first letter says which server it is.
func replica(name string) *fake {
	return &fake{name: name, state: state{Server: Server{System: 7, Timeline: 1, Started: int64(name[0])}, latency: roundTrip}}
}

func (f *fake) with(change func(*state)) *fake {
	f.set(change)
	return f
}

func goDown(s *state)    { s.down = true }
func goSilent(s *state)  { s.silent = true }
func goSlow(s *state)    { s.latency = 50 * roundTrip }
func freeze(s *state)    { s.frozenAt = time.Now() }
func promote(s *state)   { s.isPrimary, s.Timeline = true, s.Timeline+1 }
func elsewhere(s *state) { s.System = 8 }
func runAhead(s *state)  { s.lag, s.latency = -time.Hour, 2*roundTrip }
func heal(s *state)      { s.down, s.silent, s.latency, s.frozenAt = false, false, roundTrip, time.Time{} }

// A cluster is a topology of fakes, and the part of a reader that it expects.
type cluster struct {
	*Topology
	t     *testing.T
	fakes []*fake
	moves atomic.Int64
	log   strings.Builder // It may be read once the topology has stopped.
}

// inBubble runs a subtest in virtual time.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func start(t *testing.T, fakes ...*fake) *cluster {
	c, hosts := &cluster{t: t, fakes: fakes}, make([]Host, len(fakes))
	for i, f := range fakes {
		hosts[i] = f
	}
	c.Topology = New(t.Context(), hosts, slog.New(slog.NewTextHandler(&c.log, nil)), func() { c.moves.Add(1) })
	c.Start()
	t.Cleanup(c.close)
	return c
}

func (c *cluster) close() {
	c.Stop()
	c.Wait()
}

// read returns the host that has run the read, or failed it. It fails the test if a check would allow a stale read.
func (c *cluster) read(maxLag time.Duration) (*fake, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	read := Read{Called: time.Now(), MaxLag: maxLag}
	for {
		route, err := c.Route(ctx, &read)
		if err != nil {
			return nil, err
		}
		f, passed := c.fakes[route.host.index], true
		if route.Host != OnPrimary && route.position < positionAt(read.Called.Add(-maxLag)) {
			c.t.Errorf("a read with the bound %v needs too old a position", maxLag)
		}
		f.load.Add(1)
		err = f.exchange(ctx, func(state) { passed = route.Host == OnPrimary || f.passes(route.Check) })
		f.load.Add(-1)
		switch {
		case err == nil && passed:
			route.Ran()
			return f, nil
		case err != nil && (ctx.Err() != nil || route.Host == OnPrimary):
			return f, err
		}
		c.Failed(&read, route, !passed)
	}
}

func (c *cluster) wantReadOn(maxLag time.Duration, want *fake) {
	c.t.Helper()
	if got, err := c.read(maxLag); got != want || err != nil {
		c.t.Fatalf("a read ran on %+v with the error %v, want %s", got, err, want.name)
	}
}

func (c *cluster) wantPrimary(want *fake) {
	c.t.Helper()
	got, err := c.Primary(c.t.Context(), time.Now())
	if err != nil || c.fakes[got.Host] != want {
		c.t.Fatalf("the primary is %s with the error %v, want %s", c.fakes[got.Host].name, err, want.name)
	}
}

// A tally counts reads by the host that they ended on, which is nil for those that were sent to none.
type tally struct {
	mu          sync.Mutex
	all         int
	ran, failed map[*fake]int
}

func (t *tally) share(f *fake) float64 { return float64(t.ran[f]+t.failed[f]) / float64(t.all) }

// offer starts a read at each tick for so long, whatever becomes of the earlier ones. The result waits for them all.
func (c *cluster) offer(maxLag, tick, length time.Duration) func() *tally {
	var reads sync.WaitGroup
	t := &tally{ran: map[*fake]int{}, failed: map[*fake]int{}}
	for range length / tick {
		reads.Go(func() {
			f, err := c.read(maxLag)
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.all++; err == nil {
				t.ran[f]++
			} else {
				t.failed[f]++
			}
		})
		time.Sleep(tick)
	}
	return func() *tally {
		reads.Wait()
		return t
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %q, want %v with %q", err, kind, text)
	}
}
