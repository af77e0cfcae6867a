package soak_test

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// Only the pools' commits wait for the standby, and they wait until it shows their rows.
const waitForStandby = "synchronous_commit=remote_apply"

var primarySettings = map[string]string{
	"synchronous_commit":          "local",
	"wal_keep_size":               "256MB",
	"wal_retrieve_retry_interval": "20ms", // The standby inherits this.
}

const cancelCommits = `select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'`

// A standby is required for every commit. When it is cut off it still answers queries, so what it lacks shows.
type standby struct {
	db   testserver.Login
	link *faultproxy.Proxy
	// cancels is odd while an operator's cancel may be on its way.
	cancels atomic.Int64
}

func (s *soak) startStandby() {
	server := s.server.NewStandby(s, testserver.Synchronous)
	s.standby.db = s.db.Via(server.Addr())
	s.standby.link = faultproxy.New(s, s.server.Addr())
	s.must(s.server.Set("synchronous_standby_names", "*"))
	s.must(server.Set("primary_conninfo", s.server.Via(s.standby.link.Addr()).DSN()))
	s.eventually(func() error {
		if s.standby.link.Counts().RoundTrips == 0 {
			return errors.New("the standby does not stream through its proxy")
		}
		return nil
	})
}

// loseStandby cuts the standby off during an outage, and at its end wants it to have all that was acknowledged.
func (s *soak) loseStandby(outage func()) {
	s.standby.link.Refuse()
	s.standby.link.Cut()
	defer s.standby.link.Restore()
	outage()
	s.auditStandby()
}

// cancelWaitingCommits does what an operator may. The server then reports each commit as a success, with a warning.
func (s *soak) cancelWaitingCommits() {
	s.standby.cancels.Add(1)
	defer s.standby.cancels.Add(1)
	s.loseStandby(func() {
		// The first to wait are mostly alone. Those who queue up behind them share.
		for range 8 {
			time.Sleep(15 * time.Millisecond)
			s.must(s.db.Exec(cancelCommits))
		}
	})
}

// watchCancels returns a func that reports whether an operator may have cancelled anything since.
func (s *standby) watchCancels() func() bool {
	before := s.cancels.Load()
	return func() bool { return before%2 == 1 || s.cancels.Load() != before }
}

func (s *soak) auditStandby() {
	promised := s.ledger.takePromised()
	conn, err := pgx.Connect(s.Context(), s.standby.db.DSN())
	s.must(err)
	defer conn.Close(s.Context())
	rows, _ := conn.Query(s.Context(), `select unnest($1::bigint[]) except select id from ledger`, promised)
	missing, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	s.must(err)
	if len(missing) > 0 {
		s.Errorf("writes %v were acknowledged, and the standby does not have them", missing)
	}
}
