package pool_test

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakeconn"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// A logBook keeps what a logger at the default level writes.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

// take returns the level and the kind of each line since the last call.
func (l *logBook) take() string {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return regexp.MustCompile(`.*level=(\w+) msg="tidemark: (\w+)".*\n`).ReplaceAllString(l.text.String(), "$1 $2;")
}

func TestAnOperatorsMovesAreLoggedAndADriversAreNot(t *testing.T) {
	var log logBook
	bubble(t, config{MaxConns: 4, Logger: log.logger()}, behaviour{}, func(r *rig) {
		r.warm(4)
		r.resize(3)
		r.ResumeControl()
		_, err := r.DrainIdleConnections(r.Context(), 1)
		r.must(err)
		r.Reset()
		r.must(r.SetCircuitBreaker(r.Context(), wm.CircuitOpen))
		r.equal("the log", log.take(), "INFO resize;INFO resume;INFO drain;INFO reset;INFO breaker;")

		_, err = r.Driver().ResizePool(r.Context(), 2)
		r.must(err)
		r.Driver().ResumeControl()
		r.Driver().Reset()
		r.equal("the log", log.take(), "")
	})
}

func TestDialsThatKeepFailingAreLoggedOnceAndThenRarely(t *testing.T) {
	var log logBook
	bubble(t, config{DisableBreaker: true, Logger: log.logger()}, behaviour{}, func(r *rig) {
		outage := func(dials int) {
			r.server.Set(behaviour{DialErr: fakeconn.ErrPassword})
			for range dials {
				r.is(r.ask().wait().err, fakeconn.ErrPassword)
				r.pass(time.Second)
			}
			in := r.Inspector().Inspect(0)
			r.is(in.DialErr, fakeconn.ErrPassword)
			r.equal("failed dials", in.FailedDials, dials)
			r.server.Set(behaviour{})
			r.take().Destroy()
		}
		outage(2)
		r.equal("the log of a blip", log.take(), "")
		outage(72)
		r.equal("the log of an outage", log.take(), "WARN dials_failing;WARN dials_failing;WARN dials_recovered;")
		for range 10 {
			outage(3)
		}
		r.equal("the log of dials that come and go", log.take(), "")
	})
}

func TestABreakerLogsAnOutageOnceHoweverOftenItProbes(t *testing.T) {
	var log logBook
	bubble(t, config{Logger: log.logger()}, behaviour{DialErr: fakeconn.ErrRefused}, func(r *rig) {
		r.offer(20, 30*time.Second, time.Second, r.query(ms))
		r.equal("the log of the outage", log.take(), "WARN dials_failing;WARN breaker;")
		between(r, "the breaker's events", len(r.eventsOf(wm.EventBreaker)), 5, 1000)
	})
}

func TestRoutesThatFailTogetherShareTheirWarnings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBook
		g, err := pool.NewGroup(pool.GroupConfig[int, conn]{
			Dial:     func(context.Context, int) (conn, error) { return nil, fakeconn.ErrRefused },
			Route:    config{Close: conn.Close, DisableBreaker: true, Logger: log.logger()},
			MaxConns: 100,
		})
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		for call := range 300 {
			if _, err := g.Acquire(t.Context(), call/3); err == nil {
				t.Fatal("an acquire worked")
			}
		}
		if got := log.take(); got != strings.Repeat("WARN dials_failing;", 10) {
			t.Errorf("100 routes logged %q", got)
		}
	})
}

type panickingHandler struct{ slog.Handler }

func (panickingHandler) Enabled(context.Context, slog.Level) bool { panic("in Enabled") }

func TestALoggerThatPanicsDoesNotStopTheController(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, err := pool.New(fakeconn.NewServer(t, behaviour{}).Wire(config{MaxConns: 4, Logger: slog.New(panickingHandler{})}))
		r := &rig{T: t, Pool: p}
		r.must(err)
		defer p.Close()
		held, err := p.Acquire(t.Context())
		r.must(err)
		defer held.Release()
		time.Sleep(time.Minute)
		r.equal("connections dialled ahead", p.Stats().IdleConnections, 1)
	})
}
