package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

type (
	conn   = *fakeconn.Conn
	config = pool.Config[conn]
)

// These are the state as a client reads it.
type state struct {
	Level, Summary string
	ReadOnly       bool
	Pools          []poolState
}

type poolState struct {
	Name, Breaker, DialError string
	Active, Idle, Limit      int
	Pinned                   bool
	Actions                  []string
	StacksSeconds            float64
	Priorities               []struct {
		Name            string
		Waiting, Waited int
	}
	ID                                                 int
	DialErrorRoute                                     string
	Diagnosis                                          struct{ Level, Cause, Summary, Advice string }
	Demand, UsualDemand, HoldSeconds, UsualHoldSeconds float64
	Hosts                                              []struct {
		Name, Role, Error string
		LagSeconds, Share float64
		InUse             bool
	}
	Lately  struct{ TurnedAway int }
	Sizing  struct{ Size int }
	Holders []struct {
		AgeSeconds    float64
		Route, Caller string
		BackendPID    int
	}
	Events []struct {
		Kind, Route, Reason, Error string
		ByOperator                 bool
		Times                      int
	}
	History []struct {
		Seconds, HoldSeconds float64
		Active, Served       int
	}
	Routes struct {
		Count, Matching int
		Shown           []poolState
	}
}

// A rig is a dashboard in virtual time, where a goroutine that outlives Close fails the test.
type rig struct {
	*testing.T
	server  *fakeconn.Server
	pool    *pool.Pool[conn]
	handler *dashboard.Dashboard
}

func anyone(*http.Request) bool { return true }

// withPool runs test on a dashboard of one pool, named "db".
func withPool(t *testing.T, cfg config, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, server: fakeconn.NewServer(t, fakeconn.Behaviour{})}
		cfg.Name = "db"
		r.pool = r.newPool(cfg)
		r.watch(dashboard.Config{Pools: []pool.Managed{r.pool}, Authorize: anyone})
		test(r)
	})
}

func (r *rig) newPool(cfg config) *pool.Pool[conn] {
	p, err := pool.New(r.server.Wire(cfg))
	r.must(err)
	r.Cleanup(p.Close)
	return p
}

func (r *rig) watch(cfg dashboard.Config) {
	d, err := dashboard.New(cfg)
	r.must(err)
	r.Cleanup(d.Close)
	r.handler = d
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if got != want {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Errorf("%q is not in %q", part, text)
	}
}

func (r *rig) call(method, query, body string, headers ...string) *httptest.ResponseRecorder {
	synctest.Wait()
	request, answer := httptest.NewRequest(method, "/any/path"+query, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	r.handler.ServeHTTP(answer, request)
	return answer
}

func (r *rig) state(query string) (s state) {
	r.Helper()
	r.must(json.Unmarshal(r.call(http.MethodGet, "?format=json"+query, "").Body.Bytes(), &s))
	return s
}

// do posts an action that must work, and returns the first pool's state after it.
func (r *rig) do(body string) poolState {
	r.Helper()
	if answer := r.call(http.MethodPost, "", body); answer.Code != http.StatusOK {
		r.Fatalf("%s: %d %s", body, answer.Code, answer.Body)
	}
	return r.state("").Pools[0]
}

// hold takes n connections, until release is called or the test ends.
func (r *rig) hold(n int) (release func()) {
	var leases []pool.Lease[conn]
	for range n {
		lease, err := r.pool.Acquire(r.Context())
		r.must(err)
		leases = append(leases, lease)
	}
	release = func() {
		for _, lease := range leases {
			lease.Release()
		}
	}
	r.Cleanup(release)
	return release
}

// work has callers hold a connection for 100 ms after another, until the test ends.
func (r *rig) work(ctx context.Context, callers int) {
	r.Cleanup(func() { time.Sleep(time.Second) })
	for range callers {
		go func() {
			for ctx.Err() == nil {
				lease, _ := r.pool.Acquire(ctx)
				time.Sleep(100 * time.Millisecond)
				lease.Release()
			}
		}()
	}
}

func TestNewRefusesAConfigWithNothingToShow(t *testing.T) {
	for _, cfg := range []dashboard.Config{{}, {Pools: []pool.Managed{nil}}, {Pools: []pool.Managed{(*pool.Pool[int])(nil)}}, {Groups: []dashboard.Group{nil}}} {
		if _, err := dashboard.New(cfg); err == nil || !strings.Contains(err.Error(), "Pools") {
			t.Errorf("%+v: got %v", cfg, err)
		}
	}
}

func TestDiagnosis(t *testing.T) {
	refuse := func(r *rig) { r.server.Set(fakeconn.Behaviour{DialErr: fakeconn.ErrRefused}) }
	for name, c := range map[string]struct {
		cfg         config
		load        func(*rig)
		level, says string
	}{
		"unused":             {config{}, func(*rig) {}, "ok", "Nothing is wrong."},
		"full with no queue": {config{}, func(r *rig) { r.work(r.Context(), 4) }, "ok", "Nothing is wrong."},
		"background work":    {config{}, func(r *rig) { r.work(pool.WithPriority(r.Context(), pool.Low), 50) }, "ok", "Nothing is wrong."},
		"one listener":       {config{}, func(r *rig) { r.hold(1) }, "ok", "Nothing is wrong."},
		"saturated":          {config{}, func(r *rig) { r.work(r.Context(), 12) }, "warning", "db: It is saturated at its limit of 4. 8 callers waiting."},
		"overloaded":         {config{AcquireTimeout: time.Second}, func(r *rig) { r.work(r.Context(), 200) }, "trouble", "turned away in the last 5 s"},
		"leaking":            {config{}, func(r *rig) { r.hold(3) }, "warning", "3 of the 3 in use have been out for about 39 s"},
		"leaked":             {config{}, func(r *rig) { r.hold(4); r.work(r.Context(), 1) }, "trouble", "not coming back"},
		"outage":             {config{}, func(r *rig) { refuse(r); r.work(r.Context(), 2) }, "trouble", "It cannot connect"},
		"stale password":     {config{MinIdle: 1}, func(r *rig) { r.must(r.pool.Ready(r.Context())); refuse(r); r.work(r.Context(), 1) }, "warning", "is left with 1"},
		"silent server": {config{DisableBreaker: true}, func(r *rig) {
			r.server.Set(fakeconn.Behaviour{DialTime: fakeconn.Forever})
			r.work(r.Context(), 1)
		}, "trouble", "It cannot connect"},
		"an outage that nobody has looked at since": {config{}, func(r *rig) {
			refuse(r)
			_, _ = r.pool.Acquire(r.Context())
			time.Sleep(time.Minute)
		}, "warning", "none has been tried since"},
		"held open": {config{}, func(r *rig) { r.do(`{"pool":"db","action":"open-breaker"}`) }, "trouble", "opened by hand"},
		"closed":    {config{}, func(r *rig) { r.pool.Close() }, "trouble", "closed"},
	} {
		t.Run(name, func(t *testing.T) {
			c.cfg.MaxConns = 4
			withPool(t, c.cfg, func(r *rig) {
				c.load(r)
				time.Sleep(40*time.Second + 60*time.Millisecond)
				s := r.state("")
				r.equal("the level", s.Level, c.level)
				r.contains(s.Summary, c.says)
			})
		})
	}
}

func TestTheSizeFollowsThePeakAndThenTheQueue(t *testing.T) {
	withPool(t, config{MaxConns: 20}, func(r *rig) {
		r.hold(8)() // between two samples
		time.Sleep(2 * time.Second)
		p := r.state("&history=60").Pools[0]
		r.equal("the size for 8 in use", p.Sizing.Size, 11)
		r.equal("the burst in the chart", p.History[0].Active, 8)

		r.work(r.Context(), 30)
		time.Sleep(2*time.Second + time.Millisecond)
		r.equal("the size for 30 callers", r.state("").Pools[0].Sizing.Size, 30)
	})
}

func TestWaitsAreShownByPriorityOnceOneIsUsed(t *testing.T) {
	withPool(t, config{MaxConns: 5, DisableController: true}, func(r *rig) {
		time.Sleep(50 * time.Millisecond) // so that no release falls on a sample
		r.hold(5)()
		r.equal("priorities", len(r.state("").Pools[0].Priorities), 0)
		r.work(pool.WithPriority(r.Context(), pool.Low), 20)
		time.Sleep(20*time.Second + time.Millisecond)
		r.equal("priorities", fmt.Sprint(r.state("").Pools[0].Priorities), "[{high 0 0} {normal 0 0} {low 16 200}]")
	})
}

func TestTheHistoryCoversFifteenMinutesInFewPoints(t *testing.T) {
	withPool(t, config{}, func(r *rig) {
		time.Sleep(time.Second / 2)
		for range 20 * 60 {
			r.hold(1)()
			time.Sleep(time.Second)
		}
		history, seconds, served := r.state("&history=900").Pools[0].History, 0.0, 0
		for _, p := range history {
			seconds, served = seconds+p.Seconds, served+p.Served
		}
		if seconds != 900 || served != 900 || len(history) > 181 {
			r.Errorf("%d points cover %v s and %d loans", len(history), seconds, served)
		}
	})
}

func TestEachActionTakesEffectAndIsRecorded(t *testing.T) {
	withPool(t, config{MaxConns: 4, MaxCapacity: 8}, func(r *rig) {
		r.hold(4)()
		p := r.do(`{"pool":"db","action":"resize","size":6}`)
		r.equal("the limit", fmt.Sprint(p.Limit, p.Pinned), "6 true")
		r.equal("pinned", r.do(`{"pool":"db","action":"resume"}`).Pinned, false)
		r.equal("idle", r.do(`{"pool":"db","action":"drain","keep":1}`).Idle, 1)
		r.equal("idle", r.do(`{"pool":"db","action":"reset"}`).Idle, 0)
		r.equal("the breaker", r.do(`{"pool":"db","action":"open-breaker"}`).Breaker, "open")
		p = r.do(`{"pool":"db","action":"close-breaker"}`)
		r.equal("the breaker", p.Breaker, "closed")
		var moves []string
		for _, e := range p.Events {
			if e.ByOperator {
				moves = append(moves, e.Kind)
			}
		}
		r.equal("the events", strings.Join(moves, " "), "breaker breaker breaker reset drain resume resize")

		r.equal("stacks", r.do(`{"pool":"db","action":"stacks","seconds":60}`).StacksSeconds, 60.0)
		r.hold(1)
		time.Sleep(time.Minute)
		p = r.state("").Pools[0]
		r.contains(p.Holders[0].Caller, "(*rig).hold")
		r.equal("the age", p.Holders[0].AgeSeconds, 60.0)
		r.equal("stacks", p.StacksSeconds, 0.0)
	})
}

func TestARequestThatIsRefusedChangesNothing(t *testing.T) {
	const resize = `{"pool":"db","action":"resize","size":3}`
	withPool(t, config{MaxConns: 4}, func(r *rig) {
		r.hold(2)()
		refused := func(want int, method, query, body string, headers ...string) {
			r.Helper()
			answer := r.call(method, query, body, headers...)
			r.equal(fmt.Sprintf("%s %s %.80s %v", method, query, body, headers), answer.Code, want)
			r.contains(answer.Body.String(), `{"error":"`)
		}
		for _, body := range []string{
			``, `null x`, `[]`, `size=3`, resize + resize, resize + `}`, `{"pool":"` + strings.Repeat("x", 5000) + `"}`,
			`{"pool":"db"}`, `{"pool":"db","action":"explode"}`, `{"pool":"db","action":"resize"}`, `{"pool":"db","action":"drain"}`,
			`{"pool":"db","action":"resize","size":0}`, `{"pool":"db","action":"resize","size":5}`, `{"pool":"db","action":"resize","size":2.5}`,
			`{"pool":"db","action":"resize","size":"3"}`, `{"pool":"db","action":"resize","size":1e30}`, `{"pool":"db","action":"drain","keep":-1}`,
			`{"pool":"db","action":"reset","size":1}`, `{"pool":"db","action":"reset","dryRun":true}`, `{"pool":"db","action":"reset","route":""}`,
			`{"pool":"db","action":"stacks","seconds":901}`,
		} {
			refused(http.StatusBadRequest, http.MethodPost, "", body)
		}
		for _, query := range []string{"?format=xml", "?format=json&history=-1", "?format=json&history=901", "?format=json&history=x"} {
			refused(http.StatusBadRequest, http.MethodGet, query, "")
		}
		refused(http.StatusNotFound, http.MethodPost, "", `{"pool":"other","action":"reset"}`)
		refused(http.StatusMethodNotAllowed, http.MethodPut, "", resize)
		refused(http.StatusForbidden, http.MethodPost, "", resize, "Sec-Fetch-Site", "cross-site")
		refused(http.StatusForbidden, http.MethodPost, "", resize, "Sec-Fetch-Site", "same-site")
		refused(http.StatusForbidden, http.MethodPost, "", resize, "Origin", "https://other.example")
		r.call(http.MethodGet, "?pool=db&action=reset", resize)

		r.handler.Close()
		refused(http.StatusServiceUnavailable, http.MethodPost, "", resize)
		for _, authorize := range []func(*http.Request) bool{nil, func(*http.Request) bool { return false }} {
			r.watch(dashboard.Config{Pools: []pool.Managed{r.pool}, Authorize: authorize})
			refused(http.StatusForbidden, http.MethodPost, "", resize)
			r.equal("read-only", r.state("").ReadOnly, authorize == nil)
		}
		p := r.state("").Pools[0]
		r.equal("limit, idle, pinned and stacks", fmt.Sprint(p.Limit, p.Idle, p.Pinned, p.StacksSeconds), "4 2 false 0")

		r.watch(dashboard.Config{Pools: []pool.Managed{r.pool}, Authorize: anyone})
		r.pool.Close()
		refused(http.StatusConflict, http.MethodPost, "", `{"pool":"db","action":"reset"}`)
	})
}

func TestNoSecretIsShownAndAnOutageIsOneEvent(t *testing.T) {
	withPool(t, config{}, func(r *rig) {
		p := r.newPool(config{Name: "postgres://app:hunter2@db/main", DisableBreaker: true})
		r.watch(dashboard.Config{Pools: []pool.Managed{p}})
		r.server.Set(fakeconn.Behaviour{DialErr: errors.New("dial https://db/x?key=hunter2 with password=hunter2 was refused")})
		for range 50 {
			_, _ = p.Acquire(r.Context())
		}
		if body := r.call(http.MethodGet, "?format=json", "").Body.String(); strings.Contains(body, "hunter2") {
			r.Errorf("the secret is in %s", body)
		}
		s := r.state("").Pools[0]
		r.contains(s.DialError, "was refused")
		r.equal("the latest event", fmt.Sprint(s.Events[0].Kind, s.Events[0].Times), "dial_failed50")
	})
}

// An untimed pool fails the test if anyone takes it off its hot path, or touches the program's peaks.
type untimed struct {
	*pool.Pool[conn]
	t *testing.T
}

func (p untimed) ResetPeak() { p.t.Error("ResetPeak was called") }

func (p untimed) Observe(o pool.Observer) func() {
	p.t.Error("Observe was called")
	return p.Pool.Observe(o)
}

func TestWatchingLeavesTheHotPathAndThePeaksAlone(t *testing.T) {
	withPool(t, config{}, func(r *rig) {
		r.watch(dashboard.Config{Pools: []pool.Managed{untimed{r.pool, r.T}}})
		r.hold(1)()
		time.Sleep(time.Minute)
		r.state("&history=900")
		r.equal("allocations", testing.AllocsPerRun(100, func() {
			lease, _ := r.pool.Acquire(r.Context())
			lease.Release()
		}), 0.0)
	})
}

func TestAProgramsOwnPoolOffersWhatItCan(t *testing.T) {
	withPool(t, config{MaxConns: 4}, func(r *rig) {
		own := struct{ pool.Managed }{r.pool}
		r.watch(dashboard.Config{Pools: []pool.Managed{own, own, r.newPool(config{})}, Authorize: anyone})
		r.hold(1)
		p := r.do(`{"pool":"db 2","action":"resize","size":2}`)
		r.equal("the figures", fmt.Sprint(p.Active, p.Limit, p.Actions), "1 2 [resize resume drain open-breaker close-breaker]")
		r.equal("a reset", r.call(http.MethodPost, "", `{"pool":"db","action":"reset"}`).Code, http.StatusBadRequest)
		r.equal("a pool with no name", r.state("").Pools[2].Name, "pool")
	})
}

func TestAGroupOfTenThousandRoutesShowsItsWorstInASmallAnswer(t *testing.T) {
	withPool(t, config{}, func(r *rig) {
		route := r.server.Wire(config{Name: "rpc", MaxConns: 4, DisableController: true})
		route.Dial = nil
		g, err := pool.NewGroup(pool.GroupConfig[string, conn]{Route: route, MaxConns: 20, Dial: func(ctx context.Context, route string) (conn, error) {
			if route == "bank-7777" {
				return nil, fakeconn.ErrRefused
			}
			return r.server.Dial(ctx)
		}})
		r.must(err)
		r.Cleanup(g.Close)
		r.watch(dashboard.Config{Groups: []dashboard.Group{g}, Authorize: anyone})
		for i := range 10_000 {
			_, err := g.Route(fmt.Sprint("bank-", i))
			r.must(err)
		}
		r.do(`{"pool":"rpc","action":"stacks","seconds":60}`)
		lease, err := g.Acquire(r.Context(), "bank-42")
		r.must(err)
		defer lease.Release()
		_, _ = g.Acquire(r.Context(), "bank-7777")

		if size := r.call(http.MethodGet, "?format=json", "").Body.Len(); size > 10_000 {
			r.Errorf("the state takes %d bytes", size)
		}
		s := r.state("")
		p := s.Pools[0]
		r.contains(s.Summary, "1 of 10,000 routes, first at bank-7777. It cannot connect")
		r.equal("the first routes", p.Routes.Shown[0].Name+" "+p.Routes.Shown[1].Name, "bank-7777 bank-42")
		r.equal("the holder and the event", p.Holders[0].Route+" "+p.Events[0].Route, "bank-42 bank-7777")
		r.contains(p.Holders[0].Caller, "TenThousand")
		r.equal("matches", r.state("&route=bank-999").Pools[0].Routes.Matching, 11)

		r.equal("a route's limit", r.do(`{"pool":"rpc","route":"bank-42","action":"resize","size":2}`).Routes.Shown[1].Limit, 2)
		r.equal("no route", r.call(http.MethodPost, "", `{"pool":"rpc","action":"open-breaker"}`).Code, http.StatusBadRequest)
		r.equal("a new route", r.call(http.MethodPost, "", `{"pool":"rpc","route":"new","action":"reset"}`).Code, http.StatusNotFound)
		p = r.do(`{"pool":"rpc","action":"reset"}`)
		r.equal("routes", p.Routes.Count, 10_000)
		r.equal("the events after a reset of all", fmt.Sprint(len(p.Events), p.Events[0].Kind), "3reset")
	})
}

func TestAProxysOriginCanBeTrusted(t *testing.T) {
	const origin, reset = "http://ops.example:8080", `{"pool":"db","action":"reset"}`
	withPool(t, config{}, func(r *rig) {
		r.contains(r.call(http.MethodPost, "", reset, "Origin", origin).Body.String(), origin+`\" to the dashboard's TrustedOrigins`)
		r.watch(dashboard.Config{Pools: []pool.Managed{r.pool}, Authorize: anyone, TrustedOrigins: []string{origin}})
		r.equal("from the proxy", r.call(http.MethodPost, "", reset, "Origin", origin).Code, http.StatusOK)
		r.equal("from elsewhere", r.call(http.MethodPost, "", reset, "Origin", "http://ops.example").Code, http.StatusForbidden)
		_, err := dashboard.New(dashboard.Config{Pools: []pool.Managed{r.pool}, TrustedOrigins: []string{origin + "/pools"}})
		r.contains(fmt.Sprint(err), "TrustedOrigins")
	})
}
