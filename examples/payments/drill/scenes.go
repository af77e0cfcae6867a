package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// A scene is a fault, or a load, that lasts from begin until end is called.
type scene struct {
	title string
	begin func(*stage) (end func() error, err error)
}

var scenes = []scene{
	{"150 audits run at once. They queue, and transfers do not", audits},
	{"The network is slow, and the pool fills up", slowNetwork},
	{"A session has locked a table, and no connection comes back", lockTable},
	{"The password has changed, and the service has yet to get it", changePassword},
	{"The server is down", stopServer},
}

func audits(s *stage) (func() error, error) {
	ctx, stop := context.WithCancel(s.running)
	s.proxy.SetLatency(150 * time.Millisecond)
	for range 150 {
		s.load.Go(func() {
			for ctx.Err() == nil {
				if _, err := s.call(http.MethodGet, "/audit", ""); err != nil {
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	return func() error { stop(); s.proxy.SetLatency(usualLatency); return nil }, nil
}

func slowNetwork(s *stage) (func() error, error) {
	s.proxy.SetLatency(600 * time.Millisecond)
	return func() error { s.proxy.SetLatency(usualLatency); return nil }, nil
}

func lockTable(s *stage) (func() error, error) {
	admin := s.pg.Login
	admin.Database = role
	session, err := pgx.Connect(s.running, admin.DSN())
	if err != nil {
		return nil, err
	}
	_, err = session.Exec(s.running, "begin; lock payments_example.transfers")
	return func() error { return session.Close(context.Background()) }, err
}

func changePassword(s *stage) (func() error, error) {
	password := rand.Text()
	err := s.pg.Exec(fmt.Sprintf("alter role %s password '%s'", role, password))
	// pg_terminate_backend would miss the sessions that are still logging in with the old one.
	s.proxy.Cut()
	return func() error { return s.givePassword(password) }, err
}

func stopServer(s *stage) (func() error, error) { return s.pg.Start, s.pg.Stop(testserver.Fast) }
