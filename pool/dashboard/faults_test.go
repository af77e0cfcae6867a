package dashboard_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

const (
	// From this second of a fault on, the page must name its cause.
	namedFrom = 5
	// From these seconds of a calm on, the page must no longer be red, and then must be green.
	amberFrom, greenFrom = 4, 12
)

// A fault says what the page must say while it lasts.
type fault struct {
	name   string
	begin  func(*service) (end func())
	says   string   // a regular expression for the top line
	advice string   // a part of it
	levels []string // that it may have
}

const raise = "raise the limit"

var (
	red        = []string{"trouble"}
	redOrAmber = []string{"trouble", "warning"}
	anyLevel   = []string{"trouble", "warning", "ok"}
)

func slowNetwork(latency time.Duration) fault {
	return fault{fmt.Sprint("a latency of ", latency), func(s *service) func() { return s.setLatency(latency) },
		`held [\d.]+ times as long as usual|not coming back`, "See who holds them", redOrAmber}
}

var lockedTable = fault{"a locked table", (*service).lockTable, `Look for a lock`, "ask the server", redOrAmber}

func leak(every int64) fault {
	return fault{fmt.Sprint("a leak of one in ", every), func(s *service) func() { return s.leak(every) }, `not coming back.* leak`, "leaked", anyLevel}
}

func surge(rate int64) fault {
	return fault{fmt.Sprint("a surge to ", rate), func(s *service) func() { return s.surge(rate) }, `^[^.]*more callers than usual`, raise, redOrAmber}
}

func fullServer(left int) fault {
	return fault{fmt.Sprint("a server with room for ", left), func(s *service) func() { return s.fillServer(left) },
		`cannot open new connections`, "Do not reset", redOrAmber}
}

func outage(dialErr error) fault {
	return fault{dialErr.Error(), func(s *service) func() { return s.cutOff(dialErr) }, `It cannot connect`, "The dial error says why", red}
}

// eachSecond gives the state to check once a second, with a function that reports a fault of it.
func (r *rig) eachSecond(scene string, seconds int, check func(second int, s state, wrong func(why string))) {
	for second := 1; second <= seconds; second++ {
		time.Sleep(time.Second)
		s := r.state("")
		line := fmt.Sprintf("%s, second %d: [%s] %s | %s", scene, second, s.Level, s.Summary, s.Pools[0].Diagnosis.Advice)
		if testing.Verbose() {
			r.Log(line)
		}
		check(second, s, func(why string) { r.Errorf("%s: %s", why, line) })
	}
}

func (s *service) followCalm(seconds int) {
	s.eachSecond("calm", seconds, func(_ int, now state, wrong func(string)) {
		if now.Level != "ok" {
			wrong("a false alarm")
		}
	})
}

// follow plays a fault and the calm after it.
func (s *service) follow(f fault, seconds, calmSeconds int) {
	says, end := regexp.MustCompile(f.says), f.begin(s)
	s.eachSecond(f.name, seconds, func(second int, now state, wrong func(string)) {
		p := now.Pools[0]
		switch {
		case second < namedFrom:
		case !says.MatchString(now.Summary):
			wrong("the cause is not named")
		case !slices.Contains(f.levels, now.Level):
			wrong("the level is wrong")
		case !strings.Contains(p.Diagnosis.Advice, f.advice), f.advice != raise && strings.Contains(p.Diagnosis.Advice, raise):
			wrong("the advice is wrong")
		case f.advice != raise && now.Level != "ok" && p.Sizing.Size != 0:
			wrong("a size is suggested")
		}
	})
	end()
	s.eachSecond("the calm after "+f.name, calmSeconds, func(second int, now state, wrong func(string)) {
		switch {
		case second >= greenFrom && now.Level != "ok", second >= amberFrom && now.Level == "trouble":
			wrong("the alarm lasts")
		case (f.advice != raise || second > 1) && strings.Contains(now.Pools[0].Diagnosis.Advice, raise):
			wrong("the advice is wrong")
		}
	})
}

// withService runs test after some calm seconds. It reads the page between two samples, as a browser would.
func withService(t *testing.T, cfg config, rate int64, seed uint64, test func(*service)) {
	withPool(t, cfg, func(r *rig) {
		s := r.serve(r.pool.Acquire, rate, seed)
		s.restoreServer()
		time.Sleep(3*time.Second + time.Duration(seed%10)*100*time.Millisecond + time.Millisecond)
		s.followCalm(15)
		test(s)
	})
}

func TestThePageNamesEachFaultOfTheDrillForAsLongAsItLasts(t *testing.T) {
	audits := fault{"audits", func(s *service) func() { return s.audit(150) },
		`Background work queues|held [\d.]+ times as long`, "", []string{"ok", "warning"}}
	withService(t, pool.PaymentsSQL[conn](), usualRate, 1, func(s *service) {
		for _, f := range []fault{audits, slowNetwork(600 * time.Millisecond), lockedTable, outage(fakeconn.ErrPassword), outage(fakeconn.ErrRefused)} {
			s.follow(f, 25, 25)
		}
	})
}

func TestThePageNamesFaultsThatTheDrillLacks(t *testing.T) {
	overload := fault{"a surge that slows the server", func(s *service) func() { s.cores.Store(3); return s.surge(100) },
		`times as long as usual.* more callers than usual`, "reduce the load", redOrAmber}
	for _, f := range []fault{leak(3), surge(200), overload, fullServer(1)} {
		t.Run(f.name, func(t *testing.T) {
			cfg := config{MaxConns: 10, MaxCapacity: 40, AcquireTimeout: time.Second, DisableController: true}
			withService(t, cfg, 20, 2, func(s *service) { s.follow(f, 15, greenFrom) })
		})
	}
}

func TestAServerThatLetsAFewInIsStillNamedAsFull(t *testing.T) {
	withService(t, config{MaxConns: 10, AcquireTimeout: time.Second}, 40, 7, func(s *service) {
		s.callers.Go(func() {
			for s.running.Err() == nil {
				time.Sleep(1700 * time.Millisecond)
				s.pool.Reset()
			}
		})
		s.follow(fullServer(2), 15, 0)
	})
}

func TestASlowLeakIsNamedBeforeAnyCallerWaits(t *testing.T) {
	withService(t, config{MaxConns: 20}, 10, 3, func(s *service) {
		defer s.leak(10)()
		s.eachSecond("a slow leak", 25, func(second int, now state, wrong func(string)) {
			if second >= 10 && !strings.Contains(now.Summary, "not coming back") {
				wrong("with half of the pool leaked, the cause is not named")
			}
		})
	})
}

func TestHoldTimeAndDemandAreShownBesideTheirUsualValues(t *testing.T) {
	withService(t, config{MaxConns: 100}, 20, 4, func(s *service) {
		s.setLatency(5 * usualLatency)
		s.surge(60)
		time.Sleep(6 * time.Second)
		p := s.state("&history=60").Pools[0]
		near := func(what string, got, want float64) {
			if got < want/1.3 || got > want*1.3 {
				s.Errorf("%s is %v, and should be about %v", what, got, want)
			}
		}
		near("the hold", p.HoldSeconds, 0.4)
		near("the usual hold", p.UsualHoldSeconds, 0.08)
		near("the chart's hold before", p.History[10].HoldSeconds, 0.08)
		near("the chart's hold now", p.History[len(p.History)-1].HoldSeconds, 0.4)
		near("the demand", p.Demand, 60)
		near("the usual demand, of which the surge is a quarter", p.UsualDemand, 30)
	})
}

func TestAFaultsQueueDoesNotRaiseTheSuggestedSize(t *testing.T) {
	withService(t, config{MaxConns: 20, AcquireTimeout: time.Second}, 20, 5, func(s *service) {
		s.follow(lockedTable, 8, greenFrom)
		if size := s.state("").Pools[0].Sizing.Size; size < 3 || size > 15 {
			s.Errorf("for 2 connections in use on average, the size is %d", size)
		}
	})
}

func TestTheSizeRemembersABurstThatTheChartsHaveLost(t *testing.T) {
	withPool(t, config{MaxConns: 20, DisableController: true}, func(r *rig) {
		r.hold(8)()
		time.Sleep(16 * time.Minute)
		r.equal("the size", r.state("").Pools[0].Sizing.Size, 11)
	})
}

func TestOneSickRouteAmongTwoThousandIsNamedAndRed(t *testing.T) {
	for name, route := range map[string]config{
		"it refuses callers": {MaxConns: 3, MaxWaiters: 1},
		"it times them out":  {MaxConns: 3, AcquireTimeout: 30 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			withPool(t, config{}, func(r *rig) {
				routes := 2000
				if route.MaxWaiters == 0 { // Once is enough for the size, which takes time.
					routes = 20
				}
				g := r.newGroup(route, 100, routes)
				r.watch(dashboard.Config{Groups: []dashboard.Group{g}})
				s := r.serve(func(ctx context.Context) (pool.Lease[conn], error) { return g.Acquire(ctx, "shard-7") }, usualRate, 6)
				s.latency.Store(int64(time.Millisecond))
				time.Sleep(4*time.Second + 300*time.Millisecond)
				s.followCalm(1)
				slow := func(s *service) func() {
					s.latency.Store(int64(23 * time.Millisecond)) // Three connections then serve about 60% of the callers.
					return func() { s.latency.Store(int64(time.Millisecond)) }
				}
				s.follow(fault{name, slow, `Look at 1 of [\d,]+ routes, first at shard-7. Connections are held`, "See who holds them", red}, 10, amberFrom)
			})
		})
	}
}
