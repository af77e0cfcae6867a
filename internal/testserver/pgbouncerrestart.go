package testserver

import (
	"os"
	"strings"
	"syscall"
)

// RestartWith restarts the PgBouncer with further settings, each of the form "key = value".
func (b *PgBouncer) RestartWith(settings ...string) error {
	program, err := pgBouncerProgram.path()
	if err != nil {
		return err
	}
	ini, err := os.ReadFile(b.path("pgbouncer.ini"))
	if err != nil {
		return err
	}
	if err := b.writeFile("pgbouncer.ini", string(ini)+strings.Join(settings, "\n")+"\n"); err != nil {
		return err
	}
	if err := b.stop(syscall.SIGKILL); err != nil {
		return err
	}
	return b.serve(b.answers(sslRequest), program, "pgbouncer.ini")
}

// RequireTLS restarts the PgBouncer so that it refuses plain text. It shows the
// certificate of its server, which must have been started with TLS.
func (b *PgBouncer) RequireTLS() error {
	return b.RestartWith("client_tls_sslmode = require",
		"client_tls_cert_file = "+b.server.path(certificateFile), "client_tls_key_file = "+b.server.path(keyFile))
}
