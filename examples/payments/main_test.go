package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/poll"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

type service struct {
	t    *testing.T
	pg   *testserver.Postgres
	addr string
	stop context.CancelFunc
	wait func() error
}

func start(t *testing.T) *service {
	t.Helper()
	pg := testserver.NewPostgres(t, testserver.PostgresOptions{})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		defer listener.Close()
		ended <- run(ctx, listener, settings{dsn: pg.DSN()})
	}()
	s := &service{t, pg, listener.Addr().String(), stop, sync.OnceValue(func() error { return <-ended })}
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections() // the server would wait for any that never carried a request
		check(t, s.wait())
	})
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// call returns the status and the body, or 0 and an error's text.
func (s *service) call(method, path, body string) (status int, answer string) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.addr+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, strings.TrimSpace(string(text))
}

func (s *service) put(path, body string, want int) {
	s.t.Helper()
	if got, answer := s.call(http.MethodPut, path, body); got != want {
		s.t.Errorf("PUT %s %.80s: got %d %s, want %d", path, body, got, answer, want)
	}
}

func (s *service) expectBalance(id string, want int64) {
	s.t.Helper()
	if _, got := s.call(http.MethodGet, "/accounts/"+id, ""); got != fmt.Sprintf(`{"balance":%d}`, want) {
		s.t.Errorf("%s: got %s, want a balance of %d", id, got, want)
	}
}

func (s *service) count(sql string) int {
	s.t.Helper()
	n, err := s.pg.QueryInt(sql)
	check(s.t, err)
	return n
}

func (s *service) backends() int {
	s.t.Helper()
	n, err := s.pg.Backends()
	check(s.t, err)
	return n
}

func TestATransferTakesEffectOnceOrNotAtAll(t *testing.T) {
	s := start(t)
	s.put("/accounts/ann", `{"balance":100}`, http.StatusOK)
	s.put("/accounts/bob", `{"balance":0}`, http.StatusOK)
	s.put("/accounts/bob", `{"balance":5}`, http.StatusConflict)
	s.put("/accounts/eve", `{"balance":-5}`, http.StatusBadRequest)
	s.put("/accounts/%00", `{"balance":5}`, http.StatusBadRequest)
	for range 2 {
		s.put("/transfers/1", `{"payer":"ann","payee":"bob","amount":30}`, http.StatusOK)
	}
	s.put("/transfers/1", `{"payer":"ann","payee":"bob","amount":31}`, http.StatusConflict)
	for body, want := range map[string]int{
		`{"payer":"bob","payee":"ann","amount":31}`:  http.StatusUnprocessableEntity,
		`{"payer":"ann","payee":"eve","amount":1}`:   http.StatusNotFound,
		`{"payer":"ann","payee":"bob","amount":-1}`:  http.StatusBadRequest,
		`{"payer":"ann","payee":"ann","amount":1}`:   http.StatusBadRequest,
		`{"payer":"ann","payee":"bob","amount":1.5}`: http.StatusBadRequest,
		`{"payer":"` + strings.Repeat("x", 1<<13):    http.StatusBadRequest,
	} {
		s.put("/transfers/2", body, want)
	}
	s.expectBalance("ann", 70)
	s.expectBalance("bob", 30)
	if _, total := s.call(http.MethodGet, "/audit", ""); total != `{"balance":100}` {
		t.Errorf("the audit found %s", total)
	}
	if status, _ := s.call(http.MethodPost, "/debug/pools", `{"pool":"payments","action":"reset"}`); status != http.StatusForbidden {
		t.Errorf("with no token set, a reset got %d", status)
	}
}

func TestBalancesSumAcrossARestartAndGaugesMatchTheServer(t *testing.T) {
	const accounts, clients, opening = 8, 16, 1_000_000
	s := start(t)
	var balances [accounts]atomic.Int64
	for i := range balances {
		balances[i].Store(opening)
		s.put(fmt.Sprint("/accounts/", i), fmt.Sprintf(`{"balance":%d}`, opening), http.StatusOK)
	}

	var acknowledged atomic.Int64
	var traffic sync.WaitGroup
	defer traffic.Wait()
	running, finish := context.WithCancel(t.Context())
	defer finish()
	for client := range uint64(clients) {
		traffic.Go(func() {
			random := rand.New(rand.NewPCG(client, 0))
			for n := 0; running.Err() == nil; n++ {
				payer, amount := random.IntN(accounts), 1+random.Int64N(100)
				payee := (payer + 1 + random.IntN(accounts-1)) % accounts
				if !s.insist(fmt.Sprint("/transfers/", client, "-", n), fmt.Sprintf(`{"payer":"%d","payee":"%d","amount":%d}`, payer, payee, amount)) {
					return
				}
				balances[payer].Add(-amount)
				balances[payee].Add(amount)
				acknowledged.Add(1)
			}
		})
	}
	progress := func() {
		target := acknowledged.Load() + 200
		poll.Until(t, "200 more transfers are done", func() bool { return acknowledged.Load() >= target })
	}
	progress()
	for _, how := range []testserver.Shutdown{testserver.Fast, testserver.Immediate} {
		check(t, s.pg.Restart(how))
		progress()
	}
	finish()
	traffic.Wait()

	if sum := s.count("select sum(balance)::int from payments_example.accounts"); sum != accounts*opening {
		t.Errorf("the balances sum to %d, want %d", sum, accounts*opening)
	}
	if booked := s.count("select count(*) from payments_example.transfers"); int64(booked) != acknowledged.Load() {
		t.Errorf("%d transfers were booked and %d acknowledged", booked, acknowledged.Load())
	}
	for i := range balances {
		s.expectBalance(fmt.Sprint(i), balances[i].Load())
	}
	poll.Until(t, "the gauges match pg_stat_activity", func() bool {
		const presetMinIdle = 10
		idle := s.connectionGauge("idle")
		return idle >= presetMinIdle && s.connectionGauge("used") == 0 && idle == s.backends()
	})
}

// connectionGauge returns the number of connections in a state, as Prometheus would read it.
func (s *service) connectionGauge(state string) int {
	_, page := s.call(http.MethodGet, "/metrics", "")
	labels := `db_client_connection_pool_name="payments",db_client_connection_state="` + state + `"`
	found := regexp.MustCompile(`(?m)^db_client_connection_count\{` + labels + `.*\} (\d+)$`).FindStringSubmatch(page)
	if found == nil {
		s.t.Fatalf("no gauge of %s connections in\n%s", state, page)
	}
	n, _ := strconv.Atoi(found[1]) // it is all digits
	return n
}

// insist sends a request again for as long as the service asks for that.
func (s *service) insist(path, body string) bool {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		status, answer := s.call(http.MethodPut, path, body)
		if status == http.StatusOK {
			return true
		}
		if status != http.StatusServiceUnavailable || time.Now().After(deadline) {
			s.t.Errorf("PUT %s: %d %s", path, status, answer)
			return false
		}
	}
}

func TestShutdownFinishesTheTransferUnderWayAndLeavesNoSession(t *testing.T) {
	s := start(t)
	s.put("/accounts/ann", `{"balance":100}`, http.StatusOK)
	s.put("/accounts/bob", `{"balance":0}`, http.StatusOK)
	blocker, err := pgx.Connect(t.Context(), s.pg.DSN())
	check(t, err)
	_, err = blocker.Exec(t.Context(), "begin; lock payments_example.transfers")
	check(t, err)

	var client sync.WaitGroup
	client.Go(func() { s.put("/transfers/1", `{"payer":"ann","payee":"bob","amount":30}`, http.StatusOK) })
	poll.Until(t, "the transfer waits for the lock", func() bool { return s.count("select count(*) from pg_locks where not granted") == 1 })
	s.stop()
	poll.Until(t, "new requests are refused", func() bool {
		status, _ := s.call(http.MethodGet, "/metrics", "")
		return status == 0
	})
	check(t, blocker.Close(t.Context()))
	client.Wait()
	check(t, s.wait())
	poll.Until(t, "no session is left", func() bool { return s.backends() == 0 })
}
