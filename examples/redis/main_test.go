package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func connect(t *testing.T) (*client, *testserver.Redis) {
	t.Helper()
	server := testserver.NewRedis(t)
	c, err := newClient(server.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.pool.Close)
	return c, server
}

func TestEveryIncrementCountsOnceOnAtMost20Connections(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, testserver.NewRedis(t).Addr()); err != nil {
		t.Fatal(err)
	}
	var connections int
	if _, err := fmt.Sscanf(out.String(), "counted to 10000 on %d connections", &connections); err != nil || connections > 20 {
		t.Errorf("got %q", &out)
	}
}

func TestValuesStayDataAndTheServersErrorsCostNoConnection(t *testing.T) {
	c, _ := connect(t)
	for _, value := range []string{"", "a\r\n$-1\r\n", strings.Repeat("\x00é", 1<<16)} {
		if err := c.set(t.Context(), "k", value); err != nil {
			t.Fatal(err)
		}
		if got, err := c.get(t.Context(), "k"); err != nil || got != value {
			t.Errorf("got %.20q, %v; want %.20q", got, err, value)
		}
	}
	if _, err := c.get(t.Context(), "missing"); !errors.Is(err, errNil) {
		t.Errorf("got %v, want errNil", err)
	}
	if _, err := c.incr(t.Context(), "k"); !errors.As(err, new(replyError)) {
		t.Errorf("got %v, want the server's error", err)
	}
	if s := c.pool.Stats(); s.ClosedBroken != 0 || s.Dials != int64(s.IdleConnections+s.Opening) {
		t.Errorf("a connection was lost: %+v", s)
	}
}

func TestALateReplyDoesNotReachTheNextCaller(t *testing.T) {
	c, _ := connect(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := c.do(ctx, "BLPOP", "empty", "0"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the deadline", err)
	}
	if n, err := c.incr(t.Context(), "n"); n != 1 || err != nil || c.pool.Stats().ClosedBroken != 0 {
		t.Errorf("got %d, %v, with %+v", n, err, c.pool.Stats())
	}
}

func TestTheClientOutlivesARestart(t *testing.T) {
	c, server := connect(t)
	if err := errors.Join(c.set(t.Context(), "n", "41"), server.Stop(), server.Start()); err != nil {
		t.Fatal(err)
	}
	// Where the pool cannot watch for hang-ups, each old connection may fail once.
	_, err := c.get(t.Context(), "n")
	for old := c.pool.Stats().Dials; old > 0 && !errors.Is(err, errNil); old-- {
		_, err = c.get(t.Context(), "n")
	}
	if !errors.Is(err, errNil) {
		t.Errorf("got %v, want errNil from the new, empty server", err)
	}
}
