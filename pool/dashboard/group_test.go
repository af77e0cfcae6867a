package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

type group = *pool.Group[string, conn]

// newGroup returns the group "rpc", with so many routes from "shard-0" on. A route with "down" in its name cannot connect.
func (r *rig) newGroup(route config, limit, shards int, others ...string) group {
	route.Name, route.DisableController = "rpc", true
	route = r.server.Wire(route)
	route.Dial = nil
	g, err := pool.NewGroup(pool.GroupConfig[string, conn]{Route: route, MaxConns: limit, Dial: func(ctx context.Context, route string) (conn, error) {
		if strings.Contains(route, "down") {
			return nil, fakeconn.ErrRefused
		}
		return r.server.Dial(ctx)
	}})
	r.must(err)
	r.Cleanup(g.Close)
	for i := range shards {
		others = append(others, fmt.Sprint("shard-", i))
	}
	for _, name := range others {
		_, err := g.Route(name)
		r.must(err)
	}
	return g
}

func withGroup(t *testing.T, shards int, others []string, test func(*rig, group)) {
	withPool(t, config{}, func(r *rig) {
		g := r.newGroup(config{}, 10, shards, others...)
		r.watch(dashboard.Config{Groups: []dashboard.Group{g}, Authorize: anyone})
		test(r, g)
	})
}

func TestASearchListsTheExactMatchFirst(t *testing.T) {
	withGroup(t, 120, []string{"Visa-EU", "visa-eu", "https://bank/pay?key=1"}, func(r *rig, g group) {
		for i := 100; i < 120; i++ { // These also match "shard-1", and are busier.
			lease, err := g.Acquire(r.Context(), fmt.Sprint("shard-", i))
			r.must(err)
			lease.Release()
		}
		for text, want := range map[string]string{
			"shard-1": "shard-1", "SHARD-1": "shard-1", "rpc/shard-1": "shard-1", "RPC/Shard-1": "shard-1",
			"visa": "Visa-EU", "visa-eu": "visa-eu", "Visa-EU": "Visa-EU", "https://bank/pay?key=1": "https://bank/pay?xxxxx",
		} {
			if shown := r.state("&route=" + url.QueryEscape(text)).Pools[0].Routes.Shown; len(shown) == 0 || shown[0].Name != want {
				r.Errorf("%q should find %s first, and finds %+v", text, want, shown)
			}
		}
		r.equal("with spaces around it", r.state("&route=+shard-1+").Pools[0].Routes.Shown[0].Name, "shard-1")
		r.equal("matches of another group", r.state("&route=other/shard-1").Pools[0].Routes.Matching, 0)
	})
}

func TestSteeringEveryRouteIsOneEvent(t *testing.T) {
	withGroup(t, 100, nil, func(r *rig, g group) {
		r.do(`{"pool":"rpc","route":"shard-1","action":"resize","size":10}`) // its present limit
		r.do(`{"pool":"rpc","action":"reset"}`)
		time.Sleep(2 * time.Second)
		for p := range g.Pools() {
			_, err := p.ResizePool(r.Context(), 5)
			r.must(err)
		}
		var events []string
		for _, e := range r.state("").Pools[0].Events {
			events = append(events, fmt.Sprint(e.Times, " ", e.Reason))
		}
		r.equal("the events", strings.Join(events, "; "),
			"100 ResizePool moved the limit from 10; 1 Reset is replacing the connections of 100 routes; 1 ResizePool pinned the limit where it was")
	})
}

func TestRoutesThatAreShownAlikeCanEachBeActedOn(t *testing.T) {
	// The pool itself masks a token, so the last two have one name even in Stats.
	withGroup(t, 0, []string{"https://bank/?id=1", "https://bank/?token=1", "https://bank/?token=2"}, func(r *rig, _ group) {
		const resize = `{"pool":"rpc","route":"https://bank/?xxxxx","action":"resize"`
		r.equal("by name alone", r.call(http.MethodPost, "", resize+`,"size":1}`).Code, http.StatusConflict)
		r.equal("an unknown id", r.call(http.MethodPost, "", resize+`,"size":1,"id":99}`).Code, http.StatusNotFound)
		r.equal("an id alone", r.call(http.MethodPost, "", `{"pool":"rpc","action":"reset","id":1}`).Code, http.StatusBadRequest)
		for _, route := range r.state("").Pools[0].Routes.Shown {
			time.Sleep(time.Second) // An id outlasts a sample.
			r.do(fmt.Sprintf(`%s,"id":%d,"size":%d}`, resize, route.ID, route.ID))
		}
		sum := 0
		for _, route := range r.state("").Pools[0].Routes.Shown {
			r.equal("the limit", route.Limit, route.ID)
			sum += route.Limit
		}
		r.equal("all limits", sum, 1+2+3)
	})
}

func TestAGroupsDialErrorNamesItsRouteInAFormThatFitsASentence(t *testing.T) {
	for name, want := range map[string]string{
		"down": "first at down. It cannot connect",
		"down" + strings.Repeat("x", 410) + "end": "first at down" + strings.Repeat("x", 26) + "…" + strings.Repeat("x", 26) + "end. It",
		"بنك-down\u202e":                          "first at \u2068بنك-down\u2069. It",
	} {
		withGroup(t, 2, nil, func(r *rig, g group) {
			_, _ = g.Acquire(r.Context(), name)
			s := r.state("")
			r.contains(s.Summary, want)
			r.equal("the dial error's route", s.Pools[0].DialErrorRoute, name)
			r.equal("the size of a group", s.Pools[0].Sizing.Size, 0)
		})
	}
}

func TestAFullGroupNamesTheRouteThatFillsIt(t *testing.T) {
	withGroup(t, 3, nil, func(r *rig, g group) {
		for range 10 {
			lease, err := g.Acquire(r.Context(), "shard-1")
			r.must(err)
			defer lease.Release()
		}
		go func() {
			lease, _ := g.Acquire(r.Context(), "shard-2")
			lease.Release()
		}()
		time.Sleep(5 * time.Second)
		s := r.state("")
		r.equal("the level", s.Level, "trouble")
		r.contains(s.Summary, "The group is full at its limit of 10, and shard-1 has the most in use: 10. Connections are not coming back")
	})
}
