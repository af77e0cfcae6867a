package browsertest_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTab starts a browser that resolves no name, and fails the test on any
// complaint of the page: an exception, or something that its policy has blocked.
func newTab(t *testing.T) *rod.Page {
	program, err := testserver.Chromium()
	check(t, err)
	process := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).UserDataDir(t.TempDir()).
		Set("disable-gpu").Set("disable-quic").Set("disable-component-update").Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	address, err := process.Launch()
	check(t, err)
	t.Cleanup(func() {
		process.Kill()
		process.Cleanup()
	})
	fail := func(reason any) { t.Fatal(reason) }
	tab := rod.New().ControlURL(address).WithPanic(fail).MustConnect().MustPage().Context(t.Context()).Timeout(2 * time.Minute)
	watch := tab.EachEvent(
		func(e *proto.RuntimeExceptionThrown) { t.Error(e.ExceptionDetails.Exception.Description) },
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source != proto.LogLogEntrySourceNetwork { // the test asks for refusals
				t.Error(e.Entry.Text)
			}
		})
	var watching sync.WaitGroup
	watching.Go(watch)
	t.Cleanup(watching.Wait)
	return tab
}

func awaitText(t *testing.T, tab *rod.Page, selector, text string) {
	t.Helper()
	poll.Until(t, selector+" shows "+text, func() bool {
		return strings.Contains(tab.MustEval(`s => document.querySelector(s)?.innerText ?? ''`, selector).Str(), text)
	})
}

func wantNoWiderThanAPhone(t *testing.T, tab *rod.Page) {
	t.Helper()
	if width := tab.MustEval(`() => document.documentElement.scrollWidth`).Int(); width > 375 {
		t.Errorf("on a phone of 375 pixels the page takes %d", width)
	}
}

// The scenes share a browser, which is most of their cost.
func TestInABrowser(t *testing.T) {
	tab := newTab(t).MustSetViewport(375, 700, 1, true)
	seeASaturatedPoolAndRelieveIt(t, tab)
	findARouteOfAClusterAndSteerIt(t, tab)
}

func seeASaturatedPoolAndRelieveIt(t *testing.T, tab *rod.Page) {
	const name = `<img src=x onerror=alert(1)>payments`
	server := fakeconn.NewServer(t, fakeconn.Behaviour{})
	p, err := pool.New(server.Wire(pool.Config[*fakeconn.Conn]{Name: name, MaxConns: 2, MaxCapacity: 20, DisableController: true}))
	check(t, err)
	defer p.Close()
	board, err := dashboard.New(dashboard.Config{
		Pools:     []pool.Managed{p},
		Authorize: func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer sesame" },
	})
	check(t, err)
	defer board.Close()
	mux := http.NewServeMux()
	mux.Handle("/debug/pools", board)
	site := httptest.NewServer(mux)
	defer site.Close()

	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range 10 {
		callers.Go(func() {
			for ctx.Err() == nil {
				lease, _ := p.Acquire(ctx)
				time.Sleep(100 * time.Millisecond)
				lease.Release()
			}
		})
	}

	tab.MustNavigate(site.URL + "/debug/pools")
	shows := func(selector, text string) { t.Helper(); awaitText(t, tab, selector, text) }
	shows("h1", name+": ")
	shows(".advice", "raise the limit")
	tab.MustElement("svg path.ink-active")
	wantNoWiderThanAPhone(t, tab)

	tab.MustElement("[data-action=resize]").MustClick()
	tab.MustElement("#number").MustInput("16")
	tab.MustElement("#go").MustClick()
	shows("#confirm-error", "Nothing was changed: you are not authorized")
	if limit := p.Stats().MaxConnections; limit != 2 {
		t.Fatalf("without the token the limit went to %d", limit)
	}
	for _, wrong := range []string{"sesam", "’sesame’"} {
		tab.MustEval(`() => document.querySelector('#confirm-error').textContent = ''`)
		tab.MustElement("#token").MustSelectAllText().MustInput(wrong)
		tab.MustElement("#go").MustClick()
		shows("#confirm-error", "Nothing was changed: wrong token.")
	}
	tab.MustElement("#token").MustSelectAllText().MustInput(" sesame ")
	tab.MustElement("#go").MustClick()
	shows("#banner.ok", "✓")
	shows(".tiles", "10 of 16")
	shows(".events", "Limit set to 16 by an operator")
	shows(".actions", "Resume control")

	tab.MustEval(`() => getSelection().selectAllChildren(document.querySelector('.tiles > :nth-child(2) b'))`)
	_, err = p.ResizePool(ctx, 17)
	check(t, err)
	shows(".tiles", "of 17")
	shows(".tiles > .paused", "Idle")

	site.Close()
	shows("h1", "The program does not answer. These figures are from")
}
