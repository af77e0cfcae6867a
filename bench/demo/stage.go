package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// The connection string comes in a variable so that no shell reads it, and no list of processes shows it here.
const dsnVariable = "TIDEMARK_DEMO_DSN"

// A stage is a server, and the script that may be played on it.
type stage struct {
	script     script
	connConfig *pgx.ConnConfig
	throwaway  *testserver.Postgres // nil for a user's own server
}

func throwawayServer() (*stage, error) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		return nil, err
	}
	connConfig, err := pgx.ParseConfig(server.DSN())
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return &stage{fullScript(), connConfig, server}, nil
}

// ownServer tries the script's first query once. That goes through Tidemark, whose
// errors show no password however the string is mistyped; later errors are only counted.
func ownServer(ctx context.Context, dsn string) (*stage, error) {
	if strings.TrimSpace(dsn) == "" {
		return nil, errors.New("the DSN is empty: give a connection string, or leave DSN out for a throwaway server")
	}
	// These could choose the server. The others, for a password or TLS, still apply.
	for _, name := range []string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"} {
		if err := os.Unsetenv(name); err != nil {
			return nil, err
		}
	}
	cfg, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	s := &stage{script: gentleScript(), connConfig: cfg.ConnConfig}

	ctx, cancel := context.WithTimeout(ctx, 15*sec)
	defer cancel()
	cfg.MinConns, cfg.MinIdleConns = 0, 0
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	if _, err := pool.Exec(ctx, subject.Sleep(s.script.queries[0])); err != nil {
		return nil, fmt.Errorf("trying your server: %w", err)
	}
	return s, nil
}

func (s *stage) close() error {
	if s.throwaway == nil {
		return nil
	}
	return s.throwaway.Close()
}
