package browsertest_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-rod/rod"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

type cluster struct {
	*pool.Group[string, *fakeconn.Conn]
}

func (cluster) Hosts() []pool.Host {
	return []pool.Host{
		{Name: "db1:5432", Role: pool.RolePrimary, Share: 0.25},
		{Name: "db2:5432", Role: pool.RoleReplica, Lag: 40e6, Share: 0.75},
		{Name: "<b>db3</b>", Role: pool.RoleUnknown, Err: errors.New("<i>no answer</i>")},
	}
}

func findARouteOfAClusterAndSteerIt(t *testing.T, tab *rod.Page) {
	server := fakeconn.NewServer(t, fakeconn.Behaviour{})
	route := server.Wire(pool.Config[*fakeconn.Conn]{Name: "shards", MaxConns: 10, MaxCapacity: 200, DisableController: true})
	route.Dial = nil
	g, err := pool.NewGroup(pool.GroupConfig[string, *fakeconn.Conn]{Route: route, MaxConns: 200,
		Dial: func(ctx context.Context, _ string) (*fakeconn.Conn, error) { return server.Dial(ctx) }})
	check(t, err)
	defer g.Close()
	names := []string{"Shard-1", strings.Repeat("بنك ", 104) + "x", "https://bank/?id=1", "https://bank/?id=2"}
	for i := range 20 {
		names = append(names, fmt.Sprint("Shard-1", i))
	}
	for _, name := range names {
		_, err := g.Route(name)
		check(t, err)
	}
	lease, err := g.Acquire(t.Context(), "Shard-15") // This comes first, unless another matches exactly.
	check(t, err)
	defer lease.Release()
	board, err := dashboard.New(dashboard.Config{Groups: []dashboard.Group{cluster{g}}, Authorize: func(*http.Request) bool { return true }})
	check(t, err)
	defer board.Close()
	site := httptest.NewServer(board)
	defer site.Close()

	tab.MustNavigate(site.URL)
	awaitText(t, tab, "h1", "1 of 3 hosts out of use: <b>db3</b>.")
	for _, text := range []string{"lag 40 ms", "75% of reads", "Not in use: <i>no answer</i>"} {
		awaitText(t, tab, ".hosts", text)
	}
	awaitText(t, tab, ".charts", "limit (200, off the scale)")
	search := func(text, first string) {
		t.Helper()
		tab.MustElement(".filter").MustSelectAllText().MustInput(text)
		awaitText(t, tab, ".route summary", first)
	}
	// A row is replaced whenever its figures change, so it is looked up and clicked in one step.
	resize := func(row int) {
		tab.MustEval(`n => document.querySelectorAll('.route [data-action=resize]')[n].click()`, row)
	}
	search("shards/shard-1 ", "Shard-1 0 in use")

	search("بنك", "…")
	resize(0)
	wantNoWiderThanAPhone(t, tab)
	if bottom := tab.MustEval(`() => document.querySelector('#go').getBoundingClientRect().bottom`).Int(); bottom > 700 {
		t.Errorf("on a phone 700 pixels high, a long name pushes the button to %d", bottom)
	}
	tab.MustElement("#cancel").MustClick()

	search("bank", "https://bank/?xxxxx #")
	resize(1)
	tab.MustElement("#number").MustInput("7")
	tab.MustElement("#go").MustClick()
	awaitText(t, tab, ".route:nth-child(2)", "limit 7 (pinned)")
	awaitText(t, tab, ".route:nth-child(1)", "limit 10")
}
