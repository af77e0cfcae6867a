// Package poll lets a test wait for what happens in real time, such as a server's
// noticing a closed connection. A test in virtual time uses synctest.Wait.
package poll

import (
	"errors"
	"testing"
	"time"
)

// patience is far longer than anything should take, even on a loaded machine.
const patience = time.Minute

// Until returns once holds does, and fails the test if that takes too long.
func Until(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	err := Retry(patience, func() error {
		if holds() {
			return nil
		}
		return errors.New("gave up waiting until " + what)
	})
	if err != nil {
		tb.Fatal(err)
	}
}

// Retry calls check until it returns nil. If that has not happened within limit, it returns the last error.
func Retry(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
