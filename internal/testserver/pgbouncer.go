package testserver

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

// PgBouncer is a throwaway PgBouncer, by default in transaction mode. Its Login goes through
// it. Versions before 1.21 cannot follow prepared statements, so give pgx
// default_query_exec_mode=exec.
type PgBouncer struct {
	*workspace
	Login
}

// NewPgBouncer is [Login.StartPgBouncer] for one test.
func (l Login) NewPgBouncer(tb testing.TB, serverConns int, settings ...string) *PgBouncer {
	tb.Helper()
	bouncer, err := l.StartPgBouncer(serverConns, settings...)
	return forTest(tb, bouncer, err)
}

// StartPgBouncer puts the login behind a PgBouncer whose clients share
// serverConns connections to the server. Settings are lines of its configuration,
// such as "pool_mode = session".
func (l Login) StartPgBouncer(serverConns int, settings ...string) (*PgBouncer, error) {
	program, err := pgBouncerProgram.path()
	if err != nil {
		return nil, err
	}
	var bouncer *PgBouncer
	err = newWorkspace("pgbouncer", syscall.SIGKILL, func(w *workspace) error {
		if err := w.writeFile("users", fmt.Sprintf("%q %q\n", l.User, Password)); err != nil {
			return err
		}
		ini := fmt.Sprintf(pgBouncerINI, loopback, l.server.port, w.port, serverConns) + strings.Join(settings, "\n")
		if err := w.writeFile("pgbouncer.ini", ini); err != nil {
			return err
		}
		bouncer = &PgBouncer{workspace: w, Login: l.Via(w.Addr())}
		return w.serve(w.answers(sslRequest), program, "pgbouncer.ini")
	})
	if err != nil {
		return nil, err
	}
	return bouncer, nil
}

// sslRequest gets a one-byte answer without logging in.
const sslRequest = "\x00\x00\x00\x08\x04\xd2\x16\x2f"

const pgBouncerINI = `[databases]
* = host=%[1]s port=%[2]s

[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = %[4]d
max_client_conn = 500
`
