package testserver

import (
	"errors"
	"fmt"
	"testing"
)

// Replication says whether a primary's commits wait for its standby.
type Replication string

// The values are those of pg_stat_replication.sync_state.
const (
	Asynchronous Replication = "async"
	Synchronous  Replication = "sync"
)

// NewStandby is [Postgres.StartStandby] for one test.
func (pg *Postgres) NewStandby(tb testing.TB, replication Replication) *Postgres {
	tb.Helper()
	standby, err := pg.StartStandby(replication)
	return forTest(tb, standby, err)
}

// StartStandby copies the server, and returns the copy once it streams.
func (pg *Postgres) StartStandby(replication Replication) (*Postgres, error) {
	standby, err := startCluster(pg.bin, func(standby *Postgres) error { return standby.copyFrom(pg) })
	if err != nil {
		return nil, err
	}
	if err := pg.awaitStreaming(standby.standbyName(), replication); err != nil {
		return nil, errors.Join(err, standby.Close())
	}
	return standby, nil
}

func (pg *Postgres) standbyName() string { return "standby_" + pg.port }

func (pg *Postgres) awaitStreaming(name string, replication Replication) error {
	if replication == Synchronous {
		if err := pg.Set("synchronous_standby_names", name); err != nil {
			return err
		}
	}
	return pg.await(fmt.Sprintf(
		"EXISTS (SELECT FROM pg_stat_replication WHERE application_name = '%s' AND state = 'streaming' AND sync_state = '%s')",
		name, replication))
}

// Promote turns a standby into a primary, and returns once it takes writes.
func (pg *Postgres) Promote() error {
	// Its own wait checks only ten times a second.
	if err := pg.Exec("SELECT pg_promote(wait => false)"); err != nil {
		return err
	}
	return pg.await("NOT pg_is_in_recovery()")
}

// Set changes a setting of the running server, and tells its sessions to
// reload. They do so before their next statement, once the signal reaches them.
func (pg *Postgres) Set(name, value string) error {
	if err := pg.Exec(fmt.Sprintf("ALTER SYSTEM SET %s = %s", name, quoteLiteral(value))); err != nil {
		return err
	}
	return pg.Exec("SELECT pg_reload_conf()")
}

// await waits until an SQL condition holds.
func (pg *Postgres) await(condition string) error {
	return poll(nil, func() error {
		holds, err := pg.QueryInt("SELECT (" + condition + ")::int")
		if err == nil && holds == 0 {
			return fmt.Errorf("testserver: still false: %s", condition)
		}
		return err
	})
}
