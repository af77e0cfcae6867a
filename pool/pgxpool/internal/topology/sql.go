package topology

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A Server tells one run of a server from all others, and names the history that it is on. Positions compare
// only within one system and one timeline.
type Server struct {
	System, Timeline int64
	Started          int64 // as a timestamptz is sent
}

func (s Server) isSameRun(other Server) bool {
	return s.System == other.System && s.Started == other.Started
}

// A Report is a server's answer to a poll.
type Report struct {
	Server
	IsPrimary bool
	// Position is the end of a primary's log, or of what a replica has replayed.
	Position int64
}

// A replica is on the latest timeline that any of these shows. Only a role with pg_read_all_stats sees the third, and
// after a promotion the others stay behind until the replica next writes its control file.
const replicaTimeline = `greatest((pg_catalog.pg_control_checkpoint()).timeline_id,
(pg_catalog.pg_control_recovery()).min_recovery_end_timeline, (pg_catalog.pg_stat_get_wal_receiver()).received_tli)`

// PollSQL asks for a Report. With synchronous_commit off, only the insert position covers every commit that has returned.
const PollSQL = `select (not pg_catalog.pg_is_in_recovery())::int::text,
(pg_catalog.pg_control_system()).system_identifier::text,
(case when pg_catalog.pg_is_in_recovery() then ` + replicaTimeline + `
else ('x' || pg_catalog.left(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 8))::bit(32)::int end)::text,
('x' || pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'))::bit(64)::bigint::text,
(case when pg_catalog.pg_is_in_recovery() then pg_catalog.pg_last_wal_replay_lsn()
else pg_catalog.pg_current_wal_insert_lsn() end - '0/0')::text,
pg_catalog.current_setting('wal_block_size')`

// ParseReport reads the row of PollSQL.
func ParseReport(row [][]byte) (Report, error) {
	var values [6]int64
	if len(row) != len(values) {
		return Report{}, errors.New("the server gave no report")
	}
	for i := range values {
		var err error
		if values[i], err = strconv.ParseInt(string(row[i]), 10, 64); err != nil {
			return Report{}, fmt.Errorf("the server's report cannot be read: %w", err)
		}
	}
	return Report{Server{values[1], values[2], values[3]}, values[0] == 1, beforeHeader(values[4], values[5])}, nil
}

// beforeHeader moves a position that is near the start of a page back to that start. After a record that fills its page, the
// insert position lies past the next page's header, where no replica gets until the next write. The header leaves no room for a
// whole record within these bytes, so a replica that has reached the start has replayed all that ends in them.
func beforeHeader(position, pageSize int64) int64 {
	const longestHeader = 40
	if offset := position % max(pageSize, 1); offset <= longestHeader {
		return position - offset
	}
	return position
}

const (
	unfit = "this host is not fresh enough for the read, which goes to another"
	naps  = 10
)

// CheckSQL fails unless the server is the one primary that $1 names, or else a replica that has replayed the
// position $2 of the system $3 and the timeline $4. It gives a replica some naps of $5 seconds to get there.
//
// For a replica, $1 names the server whose history a poll has found right, which spares that one its control
// file. SQL cannot raise an error, so the check fails by an invalid value, which the server's log shows.
var CheckSQL = fmt.Sprintf(`select case when case
when $2 is null then not pg_catalog.pg_is_in_recovery() and pg_catalog.pg_postmaster_start_time() = $1
when not pg_catalog.pg_is_in_recovery() then false
when case when pg_catalog.pg_postmaster_start_time() = $1 then false
  else (pg_catalog.pg_control_system()).system_identifier <> $3 or %s <> $4 end then false
when pg_catalog.pg_last_wal_replay_lsn() >= $2 then true
else exists (select from pg_catalog.generate_series(1, %d)
  where case when pg_catalog.pg_sleep($5) is not null then pg_catalog.pg_last_wal_replay_lsn() >= $2 end)
end then '' else pg_catalog.set_config('statement_timeout', '%s', true) end`, replicaTimeline, naps, unfit)

const lsnOID = 3220

// CheckParams are the types of CheckSQL's parameters.
var CheckParams = []uint32{pgtype.TimestamptzOID, lsnOID, pgtype.Int8OID, pgtype.Int8OID, pgtype.Float8OID}

// primaryCheck returns CheckSQL's parameters for a primary.
func primaryCheck(s Server) [][]byte { return [][]byte{encode(s.Started), nil, nil, nil, nil} }

// replicaCheck returns CheckSQL's parameters for a replica, which may take so long to replay the position.
func replicaCheck(s Server, position int64, patience time.Duration) [][]byte {
	nap := math.Float64bits((patience / naps).Seconds())
	return [][]byte{encode(s.Started), encode(position), encode(s.System), encode(s.Timeline), encode(int64(nap))}
}

func encode(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// IsUnfit reports whether err is that of a check. The read has then not run.
func IsUnfit(err error) bool {
	const invalidValue = "22023"
	var pgErr *pgconn.PgError
	return errors.As(err, &pgErr) && pgErr.Code == invalidValue && strings.Contains(pgErr.Message, unfit)
}
