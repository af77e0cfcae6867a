package integration_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A ledger writes numbered rows, and remembers what it was told of each.
type ledger struct {
	pool   *pgxpool.Pool
	lastID atomic.Int64

	mu     sync.Mutex
	writes []write
}

type write struct {
	id           int64
	began, ended time.Time
	err          error
}

func (l *ledger) write(ctx context.Context) {
	w := write{id: l.lastID.Add(1), began: time.Now()}
	const insert = "INSERT INTO ledger VALUES ($1)"
	if w.id%2 == 0 {
		_, w.err = l.pool.Exec(ctx, insert, w.id)
	} else {
		w.err = pgx.BeginFunc(ctx, l.pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insert, w.id)
			return err
		})
	}
	w.ended = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes = append(l.writes, w)
}

// since returns the writes that began after start, in the order that they ended.
func (l *ledger) since(start time.Time) (acknowledged, failed []write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.writes {
		switch {
		case w.began.Before(start):
		case w.err == nil:
			acknowledged = append(acknowledged, w)
		default:
			failed = append(failed, w)
		}
	}
	return acknowledged, failed
}

func (l *ledger) awaitWrites(t *testing.T, start time.Time) {
	t.Helper()
	poll.Until(t, "200 writes are acknowledged", func() bool {
		acknowledged, _ := l.since(start)
		return len(acknowledged) >= 200
	})
}

// audit compares the table with what the writers were told.
func (l *ledger) audit(t *testing.T) {
	t.Helper()
	rows, _ := l.pool.Query(t.Context(), "SELECT id FROM ledger")
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	check(t, err)
	copies := map[int64]int{}
	for _, id := range ids {
		copies[id]++
	}
	for _, w := range l.writes {
		switch n := copies[w.id]; {
		case n > 1:
			t.Errorf("write %d is there %d times", w.id, n)
		case n == 0 && w.err == nil:
			t.Errorf("write %d was acknowledged and is lost", w.id)
		case n == 1 && w.id%2 == 0 && pgconn.SafeToRetry(w.err):
			t.Errorf("write %d is there, but its error said that nothing was sent: %v", w.id, w.err)
		}
	}
}

func TestWritesFollowAFailoverAndNoneIsLostOrDoubled(t *testing.T) {
	const writers, connections = 12, 8
	for name, c := range map[string]struct {
		shutdown     testserver.Shutdown
		standbyFirst bool
		waitsItOut   bool
	}{
		"after a crash": {shutdown: testserver.Immediate},
		"after a shutdown, with the standby listed first":    {shutdown: testserver.Fast, standbyFirst: true},
		"with an acquire timeout, only those in flight fail": {shutdown: testserver.Immediate, waitsItOut: true},
	} {
		t.Run(name, func(t *testing.T) {
			primary := testserver.NewPostgres(t, testserver.PostgresOptions{})
			// No key, so that a repeated write would show as a second row.
			check(t, primary.Exec("CREATE TABLE ledger (id bigint)"))
			standby := primary.NewStandby(t, testserver.Synchronous)

			hosts := primary.Via(primary.Addr(), standby.Addr())
			if c.standbyFirst {
				hosts = primary.Via(standby.Addr(), primary.Addr())
			}
			params := []string{"target_session_attrs=read-write", "pool_max_conns=" + strconv.Itoa(connections)}
			if c.waitsItOut {
				params = append(params, "pool_acquire_timeout="+patience.String())
			}
			l := &ledger{pool: newPool(t, hosts.DSN(params...))}
			stop := repeat(t, writers, l.write)
			l.awaitWrites(t, time.Time{})

			check(t, primary.Stop(c.shutdown))
			// The pool must have met the standby as a standby, and turned it down.
			time.Sleep(300 * time.Millisecond)
			check(t, standby.Promote())
			promoted := time.Now()
			l.awaitWrites(t, promoted)
			stop()

			resumed, late := l.since(promoted)
			acknowledged, failed := l.since(time.Time{})
			t.Logf("writes resumed %v after the promotion; %d acknowledged, %d failed",
				resumed[0].ended.Sub(promoted).Round(time.Millisecond), len(acknowledged), len(failed))
			if len(late) > 0 {
				t.Errorf("%d writes that began after the promotion failed, the first with: %v", len(late), late[0].err)
			}
			if c.waitsItOut && len(failed) > connections {
				t.Errorf("%d writes failed on %d connections, the last with: %v", len(failed), connections, failed[len(failed)-1].err)
			}
			l.audit(t)
		})
	}
}
