package sdktest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool/otelpool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

func use(t *testing.T, g *group, route string, times int) {
	t.Helper()
	for range times {
		must(g.Acquire(t.Context(), route))(t).Release()
	}
}

func TestAGroupReportsItsTotalsAndEachRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend()
		g := newGroup(t, b, 10)
		defer must(g.Acquire(t.Context(), "visa"))(t).Release()
		defer must(g.Acquire(t.Context(), "visa"))(t).Release()
		go func() { _, _ = g.Acquire(t.Context(), "visa") }()
		use(t, g, "amex", 1)
		amex := must(g.Route("amex"))(t)
		check(t, amex.SetCircuitBreaker(t.Context(), wm.CircuitOpen))
		synctest.Wait()

		got := b.points(t)
		got.expect(t, points{
			"db.client.connection.count rpc used":       2,
			"db.client.connection.count rpc idle":       1,
			"db.client.connection.max rpc":              200,
			"db.client.connection.pending_requests rpc": 1,
			"db.client.connection.wait_time rpc count":  3,
			"tidemark.route.count rpc":                  2,
			"tidemark.route.connections rpc used visa":  2,
			"tidemark.route.connections rpc idle amex":  1,
			"tidemark.route.pending_requests rpc visa":  1,
			"tidemark.breaker.state rpc visa closed":    1,
			"tidemark.breaker.state rpc amex open":      1,
		})
		got.expectNo(t, "_OTHER")
		check(t, must(g.Route("visa"))(t).SetCircuitBreaker(t.Context(), wm.CircuitOpen)) // ends the wait
	})
}

func TestTheDropInsGroupReportsItsTotalsAndEachKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var server fakepg.Server
		defer server.Close()
		configure := func(_ context.Context, _ string, c *pgx.ConnConfig) error {
			server.Wire(&c.Config)
			return nil
		}
		b, cfg := newBackend(), must(pgxpool.ParseConfig(fakepg.DSN+"pool_name=db"))(t)
		g := must(pgxpool.NewGroup(t.Context(), cfg, pgxpool.GroupConfig{MaxConns: 5, Configure: configure}))(t)
		defer g.Close()
		must(otelpool.RegisterGroup(b, g, 10))(t)
		defer must(g.Pool("acme").Acquire(t.Context()))(t).Release()
		must(g.Pool("globex").Pipelined().Exec(t.Context(), "select 1"))(t)
		b.points(t).expect(t, points{
			"db.client.connection.max db":               5,
			"db.client.connection.wait_time db count":   2,
			"tidemark.pipelined.statements db alone":    1,
			"tidemark.route.count db":                   2,
			"tidemark.route.connections db used acme":   1,
			"tidemark.route.connections db idle globex": 1,
		})
	})
}

func TestRouteLabelsAreBoundedAndStayPut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackend()
		g := newGroup(t, b, 2)
		for i := range 100 {
			use(t, g, fmt.Sprint("minor", i), 1)
		}
		use(t, g, "first", 5)
		use(t, g, "second", 4)
		check(t, must(g.Route("minor7"))(t).SetCircuitBreaker(t.Context(), wm.CircuitOpen))
		got := b.points(t)
		got.expect(t, points{
			"tidemark.route.count rpc":                   102,
			"tidemark.route.connections rpc idle first":  1,
			"tidemark.route.connections rpc idle second": 1,
			"tidemark.route.connections rpc idle _OTHER": 100,
			"tidemark.breaker.state rpc _OTHER open":     1,
			"tidemark.breaker.state rpc _OTHER closed":   99,
		})
		got.expectNo(t, "minor")

		use(t, g, "newcomer", 50)
		b.points(t).expectNo(t, "newcomer")

		for range 4 {
			time.Sleep(30 * time.Second)
			use(t, g, "first", 1)
			use(t, g, "newcomer", 1)
		}
		got = b.points(t)
		got.expect(t, points{"tidemark.route.count rpc": 3, "tidemark.route.pending_requests rpc newcomer": 0})
		got.expectNo(t, "second")
	})
}

func TestRouteLabelsAreShortAndShowNoPassword(t *testing.T) {
	b := newBackend()
	g := newGroup(t, b, 10)
	use(t, g, "redis://app:hunter2@cache", 1)
	use(t, g, strings.Repeat("x", 5000), 1)
	got := b.points(t)
	got.expect(t, points{"tidemark.route.pending_requests rpc " + strings.Repeat("x", 200): 0})
	got.expectNo(t, "hunter2")
}
