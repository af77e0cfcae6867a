package main

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// Applied twice, the second migration would add its amount twice.
const want = "ann has 1234667.89\n"

func TestMigrations(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for tool := range tools {
		t.Run(tool+" applies each once, run after run, on one connection", func(t *testing.T) {
			database := server.NewDatabase(t)
			for range 2 {
				var out strings.Builder
				if err := run(t.Context(), &out, database.DSN("pool_max_conns=1"), tool); err != nil || out.String() != want {
					t.Fatalf("got %q, %v", &out, err)
				}
			}
		})
		t.Run(tool+" locks out a second migrator", func(t *testing.T) { testTwoAtOnce(t, server.NewDatabase(t), tool) })
	}
}

// testTwoAtOnce stalls the first migrator inside a migration, until the second has asked for the lock.
func testTwoAtOnce(t *testing.T, database testserver.Login, tool string) {
	p, err := pgxpool.New(t.Context(), database.DSN("pool_max_conns=3"))
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	var migrators sync.WaitGroup
	defer migrators.Wait()

	blocker, err := p.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer blocker.Rollback(t.Context()) //nolint:errcheck // it is for a test that fails early
	if _, err := blocker.Exec(t.Context(), "CREATE TABLE "+tool+"_example_accounts ()"); err != nil {
		t.Fatal(err)
	}
	for _, state := range []string{"wait_event = 'transactionid'", "query LIKE 'SELECT pg_%advisory_lock%'"} {
		migrators.Go(func() {
			var out strings.Builder
			if err := start(t.Context(), &out, p, tool); err != nil || out.String() != want {
				t.Errorf("got %q, %v", &out, err)
			}
		})
		awaitSession(t, database, state)
	}
	expectLocks(t, database, 1)
	if err := blocker.Rollback(t.Context()); err != nil {
		t.Fatal(err)
	}
	migrators.Wait()

	// The pool's sessions are still open, so a lock that was released on the wrong one would show.
	expectLocks(t, database, 0)
	if stat := p.Stat(); stat.AcquiredConns() != 0 || stat.NewConnsCount() != 3 {
		t.Errorf("%d connections are out and %d were opened, want 0 and 3", stat.AcquiredConns(), stat.NewConnsCount())
	}
}

func awaitSession(t *testing.T, database testserver.Login, condition string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		n, err := database.QueryInt("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND " + condition)
		if n > 0 {
			return
		}
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("no session has %s: %v", condition, err)
		}
	}
}

func expectLocks(t *testing.T, database testserver.Login, want int) {
	t.Helper()
	if n, err := database.QueryInt("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"); err != nil || n != want {
		t.Errorf("%d session locks are held, want %d: %v", n, want, err)
	}
}
