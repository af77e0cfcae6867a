package scenario

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// A Lab is a throwaway PostgreSQL on which scenarios run. Each run has a role,
// a database and a proxy of its own, so all but "restart" can run side by side.
type Lab struct {
	server *testserver.Postgres
	runs   atomic.Int64
}

// NewLab starts the server.
func NewLab() (*Lab, error) {
	// A pool that abandons connections leaves their backends behind for a while.
	server, err := testserver.StartPostgres(testserver.PostgresOptions{Settings: map[string]string{"max_connections": "400"}})
	if err != nil {
		return nil, err
	}
	return &Lab{server: server}, nil
}

// Close ends the server and removes its files.
func (l *Lab) Close() error { return l.server.Close() }

// Run puts a new pool through a scenario. An error means that the scenario
// could not be staged; requests that fail are figures, not errors.
func (l *Lab) Run(ctx context.Context, s Scenario, v Variant, kind subject.Kind) (Figures, error) {
	figures, err := l.run(ctx, s.variants[v], kind)
	if err != nil {
		return nil, fmt.Errorf("%s (%s) on %s: %w", s.Name, v, kind, err)
	}
	return figures, nil
}

func (l *Lab) run(ctx context.Context, t trial, kind subject.Kind) (Figures, error) {
	login, err := l.server.CreateRole(fmt.Sprintf("run%d", l.runs.Add(1)), -1)
	if err != nil {
		return nil, err
	}
	proxy, err := faultproxy.Start(l.server.Addr())
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	connConfig, err := pgx.ParseConfig(login.Via(proxy.Addr()).DSN())
	if err != nil {
		return nil, err
	}
	pool, err := kind.Open(connConfig, t.settings())
	if err != nil {
		return nil, err
	}

	r := &rig{ctx: ctx, server: l.server, login: login, network: proxy, connConfig: connConfig, pool: pool, figures: Figures{}}
	r.limitRole = func(n int) error { return login.Exec(fmt.Sprintf("alter role %s connection limit %d", login.User, n)) }
	if err := t.run(r); err != nil {
		_ = r.tearDown() // the first error says more
		return nil, err
	}
	return r.figures, r.tearDown()
}
