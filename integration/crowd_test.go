package integration_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

func TestTwentyPoolsThatWantTooMuchFailNoRequest(t *testing.T) {
	const callersEach, requestsEach = 4, 100
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{Settings: map[string]string{
		"max_connections":                "30",
		"superuser_reserved_connections": "0",
	}})
	service, err := pg.CreateRole("service", -1)
	check(t, err)

	var pools [20]*pgxpool.Pool
	for i := range pools {
		pools[i] = newPool(t, service.DSN(fmt.Sprint("pool_max_conns=", callersEach)))
		check(t, pools[i].Ping(t.Context()))
	}
	var results [len(pools)]outcomes
	var stops []func()
	for i, p := range pools {
		stops = append(stops, repeat(t, callersEach, func(ctx context.Context) {
			began := time.Now()
			_, err := p.Exec(ctx, "SELECT pg_sleep(0.02)")
			// If the machine stalls, no connection comes back for a second, and the server's refusal is right.
			if refusal := new(pgconn.PgError); !errors.As(err, &refusal) || refusal.Code != "53300" || time.Since(began) < time.Second {
				results[i].record(err)
			}
		}))
	}
	refusals := func() int { return strings.Count(pg.Log(), "too many clients already") }
	poll.Until(t, "the server refuses a connection", func() bool { return refusals() > 0 })
	for i := range results {
		poll.Until(t, "every pool has had its requests", func() bool { return results[i].total() >= requestsEach })
	}
	for _, stop := range stops {
		stop()
	}

	requests := 0
	for i := range results {
		results[i].wantNoFailure(t, fmt.Sprint("pool ", i))
		requests += results[i].total()
	}
	t.Logf("%d requests, %d refused dials", requests, refusals())
}
