package soak_test

import (
	"sync"

	"github.com/jackc/pgx/v5"
)

// The ledger has no unique key, so that a write that is sent twice shows. A vacuum that
// truncated it would lock it on the standby too, for as long as that is cut off.
const (
	createLedger = `create table ledger (id bigint not null, amount bigint not null default 0) with (vacuum_truncate = off)`
	insertEntry  = `insert into ledger select $1 from pg_sleep($2)`
	// The two halves of a transfer have opposite ids and amounts.
	insertHalf  = `insert into ledger values ($1, $2) returning id`
	takeEntries = `delete from ledger returning id, amount`
)

// An outcome is what a writer was told.
type outcome int

const (
	acknowledged outcome = iota // must be there once
	unsent                      // must not be there
	inDoubt                     // may be there once
)

// A ledger is the writers' record of the present round.
type ledger struct {
	mu       sync.Mutex
	lastID   int64
	outcomes map[int64]outcome
	// doubts are those of the last round that have not shown up: a backend may still have been at work.
	doubts map[int64]bool
	// promised are those that the standby must have, and has yet to be asked for.
	promised []int64
	totals   struct{ Acknowledged, Unsent, InDoubt, Retries, OnStandby int }
}

func (l *ledger) newID() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	return l.lastID
}

func (l *ledger) record(id int64, o outcome, retries int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outcomes == nil {
		l.outcomes = map[int64]outcome{}
	}
	l.outcomes[id] = o
	l.totals.Retries += retries
}

func (l *ledger) promise(id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.promised = append(l.promised, id)
}

func (l *ledger) takePromised() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	promised := l.promised
	l.promised = nil
	l.totals.OnStandby += len(promised)
	return promised
}

// audit compares the table with the record, and empties both.
func (s *soak) audit() {
	s.auditStandby()
	conn, err := pgx.Connect(s.Context(), s.db.DSN())
	s.must(err)
	defer conn.Close(s.Context())
	rows, _ := conn.Query(s.Context(), takeEntries)
	var ids []int64
	var id, amount, balance int64
	_, err = pgx.ForEachRow(rows, []any{&id, &amount}, func() error {
		balance += amount
		if id > 0 {
			ids = append(ids, id)
		}
		return nil
	})
	s.must(err)
	if balance != 0 {
		s.Errorf("the ledger is off by %d: a transfer was made in part", balance)
	}

	l, written := &s.ledger, map[int64]bool{}
	for _, id := range ids {
		if o, known := l.outcomes[id]; written[id] || o == unsent || !known && !l.doubts[id] {
			s.Errorf("write %d was doubled, or made although its writer was told that nothing was sent", id)
		}
		written[id] = true
	}
	l.doubts = map[int64]bool{}
	for id, o := range l.outcomes {
		switch o {
		case acknowledged:
			if l.totals.Acknowledged++; !written[id] {
				s.Errorf("write %d was acknowledged and lost", id)
			}
		case unsent:
			l.totals.Unsent++
		case inDoubt:
			l.totals.InDoubt++
			l.doubts[id] = !written[id]
		}
	}
	l.outcomes = nil
}
