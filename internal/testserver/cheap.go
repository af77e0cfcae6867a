package testserver

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path/filepath"
)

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

// CheapenLogins stores the password of each role with one round of SCRAM's hash. Under the race detector the
// usual 4,096 take most of the time of a test that connects often.
func (pg *Postgres) CheapenLogins() error {
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, Password, salt, 1, sha256.Size)
	if err != nil {
		return err
	}
	key := func(name string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(name))
		return mac.Sum(nil)
	}
	stored, encode := sha256.Sum256(key("Client Key")), base64.StdEncoding.EncodeToString
	secret := fmt.Sprintf("SCRAM-SHA-256$1:%s$%s:%s", encode(salt), encode(stored[:]), encode(key("Server Key")))
	return pg.Exec("UPDATE pg_authid SET rolpassword = " + quoteLiteral(secret) + " WHERE rolpassword IS NOT NULL")
}
