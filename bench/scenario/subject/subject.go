package subject

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// A Kind is one implementation of a pool.
type Kind string

// Tidemark's two front ends for PostgreSQL, and the pools that they replace.
const (
	DropIn      Kind = "Tidemark"
	Pgxpool     Kind = "pgxpool"
	SQLPool     Kind = "sqlpool"
	DatabaseSQL Kind = "database/sql"
)

// Settings are what differs from a pool's defaults.
type Settings struct {
	MaxConns int
	Lifetime time.Duration // for DropIn and Pgxpool

	// Tidemark's own. The rivals have nothing like them.
	AcquireTimeout time.Duration
	Heartbeat      time.Duration
	Watermarks     bool
	Breaker        bool
	KeepOnCancel   bool // for DropIn
}

// A Pool is a pool under load.
type Pool interface {
	// Exec runs a statement, and calls acquired once it has a connection.
	// database/sql does not tell when that is, so its pools never call it.
	Exec(ctx context.Context, statement string, acquired func()) error
	// Hold runs a statement and keeps its connection until release.
	Hold(ctx context.Context, statement string) (release func(), err error)
	Counts() Counts
	// Shutdown closes the pool, by ctx's deadline if the pool has a way to.
	Shutdown(ctx context.Context) error
}

// Counts are a pool's figures at one time.
type Counts struct {
	Active, Open, Limit int
	// Opened counts the connections that it has ever had.
	Opened int
	// FoundEmpty counts the acquires that found nothing idle, in DropIn and Pgxpool.
	FoundEmpty int
}

// Destroyed counts the connections that the pool had and has no more.
func (c Counts) Destroyed() int { return c.Opened - c.Open }

// Open returns an empty pool of connections to server.
func (k Kind) Open(server *pgx.ConnConfig, settings Settings) (Pool, error) {
	switch server = server.Copy(); k {
	case DropIn:
		return openDropIn(server, settings)
	case Pgxpool:
		return openPgxpool(server, settings)
	case SQLPool:
		return openSQLPool(server, settings)
	case DatabaseSQL:
		return openDatabaseSQL(server, settings), nil
	}
	return nil, fmt.Errorf("no pool is called %q", string(k))
}

// HoldMany takes n connections together, and runs a statement on each.
func HoldMany(ctx context.Context, p Pool, n int, statement string) (release func(), err error) {
	type held struct {
		release func()
		err     error
	}
	results := make(chan held)
	for range n {
		go func() {
			release, err := p.Hold(ctx, statement)
			results <- held{release, err}
		}()
	}
	var releases []func()
	for range n {
		if h := <-results; h.err != nil {
			err = h.err
		} else {
			releases = append(releases, h.release)
		}
	}
	release = func() {
		for _, r := range releases {
			r()
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Sleep returns a statement that keeps its connection busy for d, but not the server.
func Sleep(d time.Duration) string { return fmt.Sprintf("select pg_sleep(%f)", d.Seconds()) }

// opened counts connections, as an AfterConnect hook.
type opened struct{ atomic.Int64 }

func (o *opened) count(context.Context, *pgx.Conn) error {
	o.Add(1)
	return nil
}
