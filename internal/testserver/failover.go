package testserver

import (
	"errors"
	"os"
	"path/filepath"
)

// Follow makes a standby stream from another primary, and returns once it does.
func (pg *Postgres) Follow(primary *Postgres) error {
	if err := pg.Set("primary_conninfo", primary.DSN("application_name="+pg.standbyName())); err != nil {
		return err
	}
	return primary.awaitStreaming(pg.standbyName(), Asynchronous)
}

// Detach makes a standby stream from nowhere, and returns once it has stopped.
func (pg *Postgres) Detach() error {
	if err := pg.Set("primary_conninfo", ""); err != nil {
		return err
	}
	return pg.await("NOT EXISTS (SELECT FROM pg_stat_wal_receiver)")
}

// Rejoin replaces the server, at the same address, with a new standby of primary. It returns once that streams.
func (pg *Postgres) Rejoin(primary *Postgres) error {
	if err := errors.Join(pg.Stop(Immediate), os.RemoveAll(pg.path("data"))); err != nil {
		return err
	}
	if err := pg.copyFrom(primary); err != nil {
		return err
	}
	if err := pg.Start(); err != nil {
		return err
	}
	return primary.awaitStreaming(pg.standbyName(), Asynchronous)
}

func (pg *Postgres) copyFrom(primary *Postgres) error {
	return pg.run(filepath.Join(pg.bin, "pg_basebackup"), "--pgdata=data", "--write-recovery-conf",
		"--checkpoint=fast", "--no-sync", "--no-manifest", "--dbname="+primary.DSN("application_name="+pg.standbyName()))
}

// CertificateFile returns the path of the certificate that a server with TLS, and its standbys, show.
func (pg *Postgres) CertificateFile() string { return pg.path(certificateFile) }
