package testserver

import "path/filepath"

// Shrink makes a new server several times cheaper to copy, for a test that builds many standbys. It
// restarts the server with small log segments, and drops the templates, so no database can be created afterwards.
func (pg *Postgres) Shrink() error {
	for _, sql := range []string{"UPDATE pg_database SET datistemplate = false", "DROP DATABASE template0", "DROP DATABASE template1"} {
		if err := pg.Exec(sql); err != nil {
			return err
		}
	}
	if err := pg.Stop(Fast); err != nil {
		return err
	}
	if err := pg.run(filepath.Join(pg.bin, "pg_resetwal"), "--wal-segsize=1", "data"); err != nil {
		return err
	}
	return pg.Start()
}
