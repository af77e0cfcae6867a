package pgxpool_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// twoHosts is a pool's first and second host, in virtual time.
type twoHosts struct {
	a, b fakepg.Server
	mute atomic.Bool // a accepts connections, and says nothing
	// panics makes the next dial of a panic.
	panics atomic.Bool
}

func (h *twoHosts) dial(ctx context.Context, network, address string) (net.Conn, error) {
	switch {
	case strings.HasPrefix(address, "127.0.0.2"):
		return h.b.Dial(ctx, network, address)
	case h.panics.Swap(false):
		panic("in DialFunc")
	case h.mute.Load():
		client, server := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, server) }() // It ends when the client closes.
		return client, nil
	}
	return h.a.Dial(ctx, network, address)
}

func withTwoHosts(t *testing.T, settings string, test func(*testing.T, *twoHosts, *pgxpool.Pool)) {
	t.Parallel()
	dsn := fakepg.DSN + "host=127.0.0.1,127.0.0.2 connect_timeout=10 pool_max_conns=4 " + settings
	for _, constructor := range []string{"New", "New2"} {
		t.Run(constructor, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				h := new(twoHosts)
				if constructor == "New" {
					test(t, h, open(t, dsn, func(c *pgxpool.Config) { c.ConnConfig.DialFunc = h.dial }))
					return
				}
				var options pgxpool.Options
				options.Connection.DialFunc = h.dial
				p, err := pgxpool.New2(t.Context(), dsn, options)
				ok(t, err)
				t.Cleanup(p.Close)
				test(t, h, p)
			})
		})
	}
}

// timeDial has p open one more connection, and holds it.
func timeDial(t *testing.T, p *pgxpool.Pool) time.Duration {
	t.Helper()
	began := time.Now()
	acquire(t, p)
	return time.Since(began)
}

func TestTheOnlyDialIsNotCutShortForASlowHook(t *testing.T) {
	for name, c := range map[string]struct{ before, after time.Duration }{
		"BeforeConnect": {before: 6 * time.Second},
		"AfterConnect":  {after: 6 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var slow atomic.Bool
				hook := func(ctx context.Context, takes time.Duration) error {
					if slow.Load() {
						time.Sleep(takes)
					}
					return ctx.Err()
				}
				r := newRig(t, "pool_max_conns=1", func(config *pgxpool.Config) {
					config.BeforeConnect = func(ctx context.Context, _ *pgx.ConnConfig) error { return hook(ctx, c.before) }
					config.AfterConnect = func(ctx context.Context, _ *pgx.Conn) error { return hook(ctx, c.after) }
				})
				r.server.Set(fakepg.Behaviour{DialTime: ms}) // The pool learns that dials are quick.
				fill(t, r.Pool, 1)
				slow.Store(true)
				r.Reset()
				equal(t, "the wait", timeDial(t, r.Pool), c.before+c.after+ms)
			})
		})
	}
}

func TestADarkHostIsTriedLastUntilItAnswers(t *testing.T) {
	for _, mute := range []bool{false, true} {
		t.Run(fmt.Sprint("mute=", mute), func(t *testing.T) {
			withTwoHosts(t, "", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
				h.a.Set(fakepg.Behaviour{Dark: true})
				h.mute.Store(mute)
				equal(t, "the first dial", timeDial(t, p), 10*time.Second)
				pass(time.Minute)
				equal(t, "the second", timeDial(t, p), 0)

				h.a.Set(fakepg.Behaviour{})
				h.mute.Store(false)
				pass(4 * time.Second)
				equal(t, "the third", timeDial(t, p), 0)
				equal(t, "sessions on each host", [2]int{h.a.Counts().Open, h.b.Counts().Open}, [2]int{1, 2})
			})
		})
	}
}

func TestAPanicInTheCheckOfADarkHostIsReportedAndEndsTheCheck(t *testing.T) {
	withTwoHosts(t, "", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
		var reported atomic.Bool
		defer p.Inspector().Listen(func(e wm.Event) {
			if e.Kind == wm.EventPanic && strings.Contains(e.Err.Error(), "in DialFunc") {
				reported.Store(true)
			}
		})()
		h.a.Set(fakepg.Behaviour{Dark: true})
		acquire(t, p)
		h.panics.Store(true)
		pass(time.Minute)
		equal(t, "reported", reported.Load(), true)
		equal(t, "the next dial, which tries the host again", timeDial(t, p), 10*time.Second)
	})
}

func TestADarkHostServesIfNoOtherHasTheRightRole(t *testing.T) {
	withTwoHosts(t, "target_session_attrs=read-write", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
		h.a.Set(fakepg.Behaviour{Dark: true})
		acquire(t, p)
		h.a.Set(fakepg.Behaviour{})
		h.b.Set(fakepg.Behaviour{ReadOnly: true})
		equal(t, "the next dial", timeDial(t, p), 0)
		equal(t, "sessions on the first host", h.a.Counts().Open, 1)
	})
}

// pgconn sends a cancel request to a host that stalls over its role, and does so beside the rest of the dial.
// The race detector sees it if the two share any state.
func TestACancelRequestDuringADialIsNoPartOfIt(t *testing.T) {
	withTwoHosts(t, "target_session_attrs=read-write", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
		h.a.Set(fakepg.Behaviour{Paused: true})
		h.b.Set(fakepg.Behaviour{RoundTrip: ms})
		acquire(t, p)
		equal(t, "sessions on the second host", h.b.Counts().Open, 1)
		h.a.Set(fakepg.Behaviour{})
		pass(time.Minute)
	})
}

func TestTheLastFreeSlotsDialRunsToItsTimeout(t *testing.T) {
	withTwoHosts(t, "", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
		hold(t, p, 3)
		h.a.Set(fakepg.Behaviour{Dark: true})
		for range 10 { // These callers leave, but their dial goes on.
			is(t, second(p.Acquire(within(t, 999*ms))), context.DeadlineExceeded)
		}
		equal(t, "the wait that is left", timeDial(t, p), 10*ms)
	})
}

func TestADarkHostThatNoDialNeedsIsLeftAlone(t *testing.T) {
	withTwoHosts(t, "", func(t *testing.T, h *twoHosts, p *pgxpool.Pool) {
		h.a.Set(fakepg.Behaviour{Dark: true})
		acquire(t, p)
		pass(6 * time.Minute)
		dials := h.a.Counts().Dials
		pass(time.Minute)
		equal(t, "dials", h.a.Counts().Dials, dials)
	})
}
