package pool_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// dialEcho stands in for a dial to a server, one that repeats what it is sent.
func dialEcho(context.Context) (net.Conn, error) {
	ours, theirs := net.Pipe()
	go io.Copy(theirs, theirs) //nolint:errcheck // ends when ours is closed
	return ours, nil
}

func Example() {
	p, err := pool.New(pool.Config[net.Conn]{Dial: dialEcho, Close: net.Conn.Close, MaxConns: 16})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	ask := func(ctx context.Context, question string) (answer string, err error) {
		lease, err := p.Acquire(ctx)
		if err != nil {
			return "", err
		}
		defer lease.Release() // does nothing after Fail
		if _, err = fmt.Fprintln(lease.Value(), question); err == nil {
			answer, err = bufio.NewReader(lease.Value()).ReadString('\n')
		}
		if err != nil {
			lease.Fail(err)
		}
		return answer, err
	}
	answer, err := ask(context.Background(), "hello")
	fmt.Printf("%q %v\n", answer, err)
	// Output: "hello\n" <nil>
}

func ExamplePool_Acquire() {
	p, err := pool.New(pool.Config[net.Conn]{Dial: dialEcho, Close: net.Conn.Close, MaxConns: 1})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	lease, _ := p.Acquire(context.Background())
	defer lease.Release()

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	if _, err := p.Acquire(ctx); errors.Is(err, pool.ErrTimeout) {
		fmt.Println(err)
	}
	// Output: pool: timed out waiting for a connection: context deadline exceeded (active 1, idle 0, waiting 0, limit 1)
}

func ExamplePool_ResizePool() {
	ctx := context.Background()
	p, err := pool.New(pool.Config[net.Conn]{Dial: dialEcho, Close: net.Conn.Close, MaxConns: 4, MaxCapacity: 16})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()
	lease, _ := p.Acquire(ctx)
	defer lease.Release()

	limit, _ := p.ResizePool(ctx, 10)
	now, _ := p.CurrentWatermark(ctx)
	fmt.Printf("%d of %d in use: %.0f%%\n", now.ActiveConnections, limit, now.UtilizationPercent)
	// Output: 1 of 10 in use: 10%
}

func ExamplePool_Shutdown() {
	p, err := pool.New(pool.Config[net.Conn]{Dial: dialEcho, Close: net.Conn.Close})
	if err != nil {
		log.Fatal(err)
	}
	forgotten, _ := p.Acquire(context.Background())
	defer forgotten.Release()

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	var unfinished *pool.ShutdownError
	if errors.As(p.Shutdown(ctx), &unfinished) {
		fmt.Println("still out:", unfinished.Out)
	}
	// Output: still out: 1
}

func ExamplePaymentsSQL() {
	cfg := pool.PaymentsSQL[net.Conn]()
	cfg.Dial, cfg.Close = dialEcho, net.Conn.Close
	cfg.Ping = pingEcho // for the preset's heartbeat
	p, err := pool.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	s := p.Stats()
	fmt.Printf("limit %d, up to %d, %d kept idle\n", s.MaxConnections, s.MaxCapacity, s.MinIdle)
	// Output: limit 50, up to 100, 10 kept idle
}

func pingEcho(ctx context.Context, conn net.Conn) error {
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, err := conn.Write([]byte{0})
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

func ExampleGroup() {
	cfg := pool.PaymentsRPC[string, net.Conn]()
	cfg.Dial = func(ctx context.Context, _ string) (net.Conn, error) { return dialEcho(ctx) }
	cfg.Route.Close, cfg.Route.Ping = net.Conn.Close, pingEcho
	g, err := pool.NewGroup(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer g.Close()

	for _, route := range []string{"fraud", "ledger", "ledger"} {
		if lease, err := g.Acquire(context.Background(), route); err == nil {
			lease.Release()
		}
	}
	for route, p := range g.Routes() {
		fmt.Println(route, p.Stats().Acquires)
	}
	// Unordered output:
	// fraud 1
	// ledger 2
}
