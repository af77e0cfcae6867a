// Routes is an HTTP/1.1 client on pool.Group. It starts three servers on
// loopback, stops one, calls them all, and prints what each route's pool saw.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const callers, callsEach = 60, 5

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	t, err := newTransport()
	if err != nil {
		return err
	}
	defer t.hosts.Close()
	client := &http.Client{Transport: t}

	servers := []struct {
		name     string
		takes    time.Duration
		server   *httptest.Server
		answered atomic.Int32
	}{{name: "quick"}, {name: "slow", takes: 100 * time.Millisecond}, {name: "down"}}
	var calls sync.WaitGroup
	for i := range servers {
		s := &servers[i]
		s.server = httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(s.takes) }))
		defer s.server.Close()
	}
	servers[2].server.Close()
	for i := range servers {
		for range callers {
			calls.Go(func() {
				for range callsEach {
					if _, err := get(ctx, client, servers[i].server.URL); err == nil {
						servers[i].answered.Add(1)
					}
				}
			})
		}
	}
	calls.Wait()

	for i := range servers {
		s := &servers[i]
		route, err := t.hosts.Route(s.server.Listener.Addr().String())
		if err != nil {
			return err
		}
		stats := route.Stats()
		fmt.Fprintf(out, "%-5s answered %3d of %d, at most %2d at once, breaker %v\n",
			s.name, s.answered.Load(), callers*callsEach, stats.Peak.ActiveConnections, stats.Circuit)
	}
	return nil
}

func get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}
