package monitor

import "github.com/jackc/pgx/v5/pgconn"

// watchCommits chains a notice hook, which may be nil, to the count of CutCommits.
func (m *Monitor) watchCommits(next pgconn.NoticeHandler) pgconn.NoticeHandler {
	return func(conn *pgconn.PgConn, notice *pgconn.Notice) {
		// Unlike its text, the routine that raised a notice is the same in every language.
		if notice.Routine == "SyncRepWaitForLSN" && conn == m.conn.Load() {
			m.cutCommits++
		}
		if next != nil {
			next(conn, notice)
		}
	}
}

// CutCommits counts the server's warnings that it has stopped waiting for a commit to reach
// a synchronous standby. It reports such a commit as a success all the same.
func (m *Monitor) CutCommits() int { return m.cutCommits }
