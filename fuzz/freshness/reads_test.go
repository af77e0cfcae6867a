package freshness_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

var modes = []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"}

func TestEveryWayInEveryModeIsFreshAndReadOnlyOnBothSides(t *testing.T) {
	s := sharedTrio(t)
	for _, mode := range modes {
		t.Log(mode)
		c := newCluster(t, s.dsn(addrsOf(s.a, s.primary), "default_query_exec_mode="+mode))
		s.checkBothSides(t, c)
		c.Close()
	}
}

func TestBehindPgBouncerInTransactionMode(t *testing.T) {
	s := sharedTrio(t)
	bouncers := addrsOf(s.a.app.NewPgBouncer(t, 2), s.primary.app.NewPgBouncer(t, 2))
	s.checkBothSides(t, newCluster(t, s.dsn(bouncers, "default_query_exec_mode=exec")))
}

// checkBothSides has each way pass its check on the replica a, and then fail it.
func (s *trio) checkBothSides(t *testing.T, c *pgxpool.Cluster) {
	ctx := pgxpool.WithLocal(t.Context(), "app.tenant", "ann")
	const readTenant = "select current_setting('app.tenant')"
	for _, w := range ways {
		checkSettings := func() {
			var tenant string
			if err := steadily(func() error { return w.run(ctx, c.Reader(0), readTenant, &tenant) }); err != nil || tenant != "ann" {
				t.Errorf("%s saw the tenant %q, with the error %v", w.name, tenant, err)
			}
		}
		s.awaitReadOn(t, c, w, s.a)
		checkSettings()

		resume := s.a.pauseReplay(t)
		readFresh(ctx, t, c, w, s.primary.write(t), s.primary)
		checkSettings()
		if err := steadily(func() error { return w.run(ctx, c.Reader(0), forbiddenWrite, nil) }); err == nil {
			t.Errorf("a reader wrote, by %s", w.name)
		} else if sqlState(err) != readOnly {
			t.Errorf("a write by %s failed with %v", w.name, err)
		}
		resume()
	}
	var tenant string
	err := steadily(func() error {
		return c.Primary().QueryRow(ctx, forbiddenWrite+", current_setting('app.tenant')").Scan(nil, &tenant)
	})
	if err != nil || tenant != "ann" {
		t.Errorf("the primary's write saw the tenant %q, with the error %v", tenant, err)
	}
	s.primary.exec(t, "delete from forbidden")
}

func TestAnEmptyResultKeepsItsColumnsWhenItsConnectionHasGoneOn(t *testing.T) {
	s := sharedTrio(t)
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		r := newCluster(t, s.dsn(addrsOf(s.primary), "pool_max_conns=1", "default_query_exec_mode="+mode)).Reader(0)
		var rows pgx.Rows
		must(t, steadily(func() (err error) {
			rows, err = r.Query(t.Context(), "select 1 as mine where false")
			return err
		}))
		must(t, steadily(func() error { return r.QueryRow(t.Context(), "select 2 as other").Scan(nil) }))
		if fields := rows.FieldDescriptions(); len(fields) != 1 || fields[0].Name != "mine" || rows.Next() || rows.Err() != nil {
			t.Errorf("%s: got the columns %v and the error %v", mode, fields, rows.Err())
		}
		rows.Close()
	}
}

func TestWhatNoReplicaCanRun(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(nil))
	s.awaitReadOn(t, c, ways[0], s.a)
	serializable := way{"SERIALIZABLE", byTx(pgx.TxOptions{IsoLevel: pgx.Serializable})}
	if !readFresh(t.Context(), t, c, serializable, s.primary.write(t), s.primary) {
		t.Error("a serializable transaction did not run on the primary")
	}
	_, err := c.Reader(0).CopyFrom(t.Context(), pgx.Identifier{"forbidden"}, []string{"n"}, pgx.CopyFromRows([][]any{{1}}))
	wantError(t, err, nil, "cannot write")
	err = steadily(func() error {
		_, err := c.Reader(0).Exec(t.Context(), "commit; "+forbiddenWrite)
		return err
	})
	wantError(t, err, nil, "several statements")

	writable := pgxpool.WithLocal(t.Context(), "transaction_read_only", "off")
	onPrimary := newCluster(t, s.dsn(addrsOf(s.primary))).Reader(0)
	wantError(t, steadily(func() error { return byQuery(writable, onPrimary, forbiddenWrite, nil) }), nil, "read-only transaction")
}

func TestAPreparedReadTakesOneRoundTrip(t *testing.T) {
	s := sharedTrio(t)
	name, counter := s.a.proxy(t), s.a.proxy(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, name), "pool_max_conns=1"))
	s.awaitReadOn(t, c, ways[0], s.a)
	name.SetTarget(counter.Addr()) // The polls keep their connection, so they are not counted.
	resetReads(c)
	for _, w := range []way{ways[0], ways[1], ways[2], ways[5], ways[6]} {
		poll.Until(t, w.name+" takes one round trip", func() bool {
			var onReplica bool
			counter.ResetCounts()
			err := w.run(t.Context(), c.Reader(time.Hour), "select pg_is_in_recovery()", &onReplica)
			return err == nil && onReplica && counter.Counts().RoundTrips == 1
		})
	}
}

func TestPipelinedReadsShareConnectionsAndSurviveAFailedCheck(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, s.a), "pool_max_conns=1"))
	crowd := func() {
		want := s.primary.write(t)
		var readers sync.WaitGroup
		for range 30 {
			readers.Go(func() {
				var got int64
				err := steadily(func() error {
					return c.Reader(0).Pipelined().QueryRow(t.Context(), "select n from counts where writer = 0").Scan(&got)
				})
				if err != nil || got != want {
					t.Errorf("got %d and %v, want %d", got, err, want)
				}
			})
		}
		readers.Wait()
	}
	poll.Until(t, "reads on the replica have shared a round trip", func() bool {
		crowd()
		return c.Stats().SharedStatements > c.Primary().Stats().SharedStatements
	})
	defer s.a.pauseReplay(t)()
	crowd()
}

// It never ends on a replica, where it holds a lock on contested.
const stuckOnReplica = `select pg_is_in_recovery() from (select count(*) from contested) c
where case when pg_is_in_recovery() then pg_sleep(3600) is null else true end`

const sleepers = " from pg_stat_activity where query like '%pg_sleep(3600)%' and wait_event = 'PgSleep' and query_start < now() - interval '60ms'"

func TestAReadThatAReplicaFailsRunsElsewhereUnlessItIsInATransaction(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, s.a)))
	defer s.a.set(t, "max_standby_streaming_delay", "0")()
	for fault, cause := range map[string]func(){
		"a recovery conflict":  func() { s.primary.exec(t, "truncate contested") },
		"a terminated session": func() { s.a.exec(t, "select pg_terminate_backend(pid)"+sleepers) },
	} {
		for _, w := range ways[1:] {
			var err error
			poll.Until(t, "a read has met "+fault, func() (met bool) {
				s.awaitReadOn(t, c, w, s.a)
				var ended atomic.Bool
				go func() {
					defer ended.Store(true)
					err = steadily(func() error { return w.run(t.Context(), c.Reader(time.Hour), stuckOnReplica, nil) })
				}()
				poll.Until(t, "the read has ended", func() bool {
					if value[bool](t, s.a, "select count(*) > 0"+sleepers) {
						met = true
						cause()
					}
					return ended.Load()
				})
				return met
			})
			if inTx := w.name == ways[3].name || w.name == ways[4].name; (err != nil) != inTx {
				t.Errorf("after %s, %s has the error %v", fault, w.name, err)
			}
		}
	}
}

func TestAFullReplicaDoesNotSpillOverToThePrimary(t *testing.T) {
	s := sharedTrio(t)
	c := newCluster(t, s.dsn(addrsOf(s.primary, s.a), "pool_max_conns=1"))
	s.awaitReadOn(t, c, ways[0], s.a)
	// On a loaded machine a late poll may send either call to the primary.
	poll.Until(t, "a read has timed out in the replica's queue", func() bool {
		tx, err := c.Reader(time.Hour).Begin(t.Context())
		if err != nil {
			return false
		}
		defer func() { must(t, tx.Rollback(t.Context())) }()
		var onReplica bool
		must(t, tx.QueryRow(t.Context(), "select pg_is_in_recovery()").Scan(&onReplica))
		ctx, cancel := context.WithTimeout(t.Context(), 50*ms)
		defer cancel()
		_, err = c.Reader(time.Hour).Exec(ctx, "select 1")
		return onReplica && errors.Is(err, pool.ErrTimeout)
	})
}
