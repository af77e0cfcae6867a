package faultproxy_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
)

const patience = time.Minute

// A rig is a proxy whose target the test itself plays.
type rig struct {
	*testing.T
	*faultproxy.Proxy
	target net.Listener
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t}
	r.target = r.listen()
	r.Proxy = faultproxy.New(t, r.target.Addr().String())
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.Cleanup(func() { listener.Close() })
	return listener
}

func (r *rig) keep(conn net.Conn, err error) net.Conn {
	r.Helper()
	r.check(err)
	r.Cleanup(func() { conn.Close() })
	r.check(conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

func (r *rig) dial() net.Conn { return r.keep(net.Dial("tcp", r.Addr())) }

// session returns both ends of a connection that has made one round trip.
func (r *rig) session() (client, server net.Conn) {
	r.Helper()
	client = r.dial()
	server = r.keep(r.target.Accept())
	r.carries(client, server, "request")
	r.carries(server, client, "reply")
	return client, server
}

func (r *rig) send(conn net.Conn, text string) {
	r.Helper()
	_, err := io.WriteString(conn, text)
	r.check(err)
}

func (r *rig) carries(from, to net.Conn, text string) {
	r.Helper()
	r.send(from, text)
	got := make([]byte, len(text))
	_, err := io.ReadFull(to, got)
	r.check(err)
	if string(got) != text {
		r.Fatalf("got %q, want %q", got, text)
	}
}

func (r *rig) hearsNothing(conn net.Conn) {
	r.Helper()
	r.check(conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.Errorf("read %d bytes, %v; want silence", n, err)
	}
	r.check(conn.SetReadDeadline(time.Now().Add(patience)))
}

func (r *rig) hearsHangUp(conn net.Conn) {
	r.Helper()
	if n, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		r.Errorf("read %d bytes, %v; want a hang-up", n, err)
	}
}

// isTurnedAway dials the proxy. The reset may come before the dial has returned.
func (r *rig) isTurnedAway() {
	r.Helper()
	if conn, err := net.Dial("tcp", r.Addr()); !errors.Is(err, syscall.ECONNRESET) {
		r.hearsHangUp(r.keep(conn, err))
	}
}

func (r *rig) wantCounts(want faultproxy.Counts) {
	r.Helper()
	for deadline := time.Now().Add(patience); r.Counts() != want; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("got %+v, want %+v", r.Counts(), want)
		}
	}
}

func TestDataArrivesWholeAndBeforeTheHangUp(t *testing.T) {
	r := newRig(t)
	r.SetLatency(2 * time.Millisecond)
	client, server := r.session()
	sent := bytes.Repeat([]byte("0123456789abcde"), 500_000)
	go func() {
		_, _ = server.Write(sent) // a failure shows in what arrives
		server.Close()
	}()
	got, err := io.ReadAll(client)
	if err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, %v", len(got), len(sent), err)
	}
}

func TestSessionsAndCancelRequestsAreCountedApart(t *testing.T) {
	r := newRig(t)
	client, server := r.session()
	r.session()
	canceller := r.dial()
	r.carries(canceller, r.keep(r.target.Accept()), "\x00\x00\x00\x10\x04\xd2\x16\x2epid_key_")
	r.carries(client, server, "one request")
	r.carries(server, client, "a reply")
	r.carries(server, client, "in two parts")
	client.Close()
	r.hearsHangUp(server)
	r.wantCounts(faultproxy.Counts{Dials: 2, Cancels: 1, Open: 1, PeakOpen: 2, RoundTrips: 3})
	r.ResetCounts()
	r.wantCounts(faultproxy.Counts{Open: 1, PeakOpen: 1})
}

func TestRefuseTurnsAwayOnlyNewConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.session()
	r.Refuse()
	r.isTurnedAway()
	r.wantCounts(faultproxy.Counts{Dials: 2, Open: 1, PeakOpen: 1, RoundTrips: 1})
	r.carries(client, server, "still here")
	r.Restore()
	r.session()
}

func TestSilencePassesNeitherDataNorHangUps(t *testing.T) {
	r := newRig(t)
	leavingClient, server := r.session()
	client, leavingServer := r.session()
	r.SilenceOpen()
	for _, conn := range []net.Conn{leavingClient, leavingServer} {
		r.send(conn, "goodbye")
		conn.Close()
	}
	r.hearsNothing(server)
	r.send(client, "anyone there?")
	r.hearsNothing(client)
	r.wantCounts(faultproxy.Counts{Dials: 2, Open: 1, PeakOpen: 2, RoundTrips: 2})
	r.session()

	r.Cut()
	r.hearsHangUp(server)
	r.hearsHangUp(client)
}

func TestSilenceAllCoversNewConnectionsUntilRestore(t *testing.T) {
	r := newRig(t)
	_, server := r.session()
	r.SilenceAll()
	late := r.dial()
	r.send(late, "hello")
	r.wantCounts(faultproxy.Counts{Dials: 2, Open: 2, PeakOpen: 2, RoundTrips: 1})
	r.hearsNothing(late)
	r.Restore()
	r.session()
	server.Close()
	r.hearsNothing(late)
}

func TestDelaysLastAtLeastAsLongAsAsked(t *testing.T) {
	r := newRig(t)
	const delay = 40 * time.Millisecond
	for name, set := range map[string]func(time.Duration){"dial delay": r.SetDialDelay, "latency": r.SetLatency} {
		set(delay)
		began := time.Now()
		r.session()
		if took := time.Since(began); took < delay {
			t.Errorf("a session with a %s of %v took %v", name, delay, took)
		}
		set(0)
	}
}

func TestSetTargetMovesOnlyNewConnections(t *testing.T) {
	r := newRig(t)
	client, server := r.session()
	r.target.Close()
	r.isTurnedAway()
	r.target = r.listen()
	r.SetTarget(r.target.Addr().String())
	r.session()
	r.carries(client, server, "still here")
}
