package dashboard_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/dashboard"
)

func Example() {
	p, err := pool.New(pool.Config[net.Conn]{
		Name:  "cache",
		Dial:  func(context.Context) (net.Conn, error) { c, _ := net.Pipe(); return c, nil },
		Close: net.Conn.Close,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	board, err := dashboard.New(dashboard.Config{Pools: []pool.Managed{p}})
	if err != nil {
		log.Fatal(err)
	}
	defer board.Close()
	mux := http.NewServeMux()
	mux.Handle("/debug/pools", board)

	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/debug/pools", strings.NewReader(`{"pool": "cache", "action": "reset"}`)))
	fmt.Print(answer.Code, " ", answer.Body)
	// Output: 403 {"error":"the dashboard is read-only, since its Config has no Authorize"}
}
