package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

const (
	role               = "payments"
	accounts           = 5000 // so many that transfers seldom wait for each other
	transfersPerSecond = 50
	usualLatency       = 20 * time.Millisecond
)

// A stage is the service, its database behind a proxy, and its customers.
type stage struct {
	log        io.Writer // gets the service's log
	url, token string

	pg      *testserver.Postgres
	proxy   *faultproxy.Proxy
	folder  string
	client  http.Client
	running context.Context // ends when the stage closes
	load    sync.WaitGroup
	undo    []func() error
}

// start must be followed by close, even if it fails.
func (s *stage) start(ctx context.Context, service string) (err error) {
	if s.pg, err = testserver.StartPostgres(testserver.PostgresOptions{Settings: map[string]string{"max_connections": "250"}}); err != nil {
		return err
	}
	s.undo = append(s.undo, s.pg.Close)
	login, err := s.pg.CreateRole(role, -1)
	if err != nil {
		return err
	}
	if s.proxy, err = faultproxy.Start(s.pg.Addr()); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { s.proxy.Close(); return nil })
	if s.folder, err = os.MkdirTemp("", "tidemark-drill"); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { return os.RemoveAll(s.folder) })
	if err := s.givePassword(testserver.Password); err != nil {
		return err
	}
	if err := s.startService(service, login.Via(s.proxy.Addr()).DSN()); err != nil {
		return err
	}
	if err := login.Exec(fmt.Sprintf("insert into payments_example.accounts select n, 1000000 from generate_series(0, %d) n", accounts)); err != nil {
		return err
	}
	s.proxy.SetLatency(usualLatency)

	var stopLoad context.CancelFunc
	s.running, stopLoad = context.WithCancel(context.WithoutCancel(ctx))
	s.client.Transport = &http.Transport{MaxIdleConnsPerHost: 1000} // and no proxy from the environment
	s.undo = append(s.undo, func() error { stopLoad(); s.load.Wait(); return nil })
	s.load.Go(s.sendTransfers)
	return nil
}

func (s *stage) close() (err error) {
	for i := len(s.undo) - 1; i >= 0; i-- {
		err = errors.Join(err, s.undo[i]())
	}
	return err
}

func (s *stage) passwordFile() string { return filepath.Join(s.folder, "password") }

// givePassword replaces the file whole, so that no dial reads half of it.
func (s *stage) givePassword(password string) error {
	draft := s.passwordFile() + ".new"
	return errors.Join(os.WriteFile(draft, []byte(password), 0o600), os.Rename(draft, s.passwordFile()))
}

// startService returns once the service has said where it serves.
func (s *stage) startService(program, dsn string) error {
	s.token = rand.Text()
	service := exec.Command(program, "-listen", "127.0.0.1:0")
	service.Env = append(os.Environ(), "DATABASE_URL="+dsn, "DATABASE_PASSWORD_FILE="+s.passwordFile(), "DASHBOARD_TOKEN="+s.token)
	output, err := service.StderrPipe()
	if err != nil {
		return err
	}
	if err := service.Start(); err != nil {
		return err
	}
	var copying sync.WaitGroup
	s.undo = append(s.undo, func() error {
		_ = service.Process.Kill() // it may have ended already
		copying.Wait()
		_ = service.Wait() // says only that it was killed
		return nil
	})
	lines := bufio.NewScanner(output)
	for s.url == "" {
		if !lines.Scan() {
			return errors.New("the service ended before it served")
		}
		if _, s.url, _ = strings.Cut(lines.Text(), "serving on "); s.url == "" {
			fmt.Fprintln(s.log, lines.Text())
		}
	}
	copying.Go(func() {
		for lines.Scan() {
			// The service also logs each request that fails, which would bury the pool's own lines.
			if line, _, _ := strings.Cut(lines.Text(), ", acquired at"); strings.Contains(line, " tidemark: ") {
				fmt.Fprintln(s.log, line)
			}
		}
	})
	return nil
}

// sendTransfers keeps its rate whatever the answers, as customers do.
func (s *stage) sendTransfers() {
	for id := 0; s.running.Err() == nil; id++ {
		time.Sleep(time.Duration(mathrand.ExpFloat64() * float64(time.Second) / transfersPerSecond))
		payer := mathrand.IntN(accounts)
		s.load.Go(func() {
			// Failures are the point of a drill, and the dashboard shows them.
			_, _ = s.call(http.MethodPut, fmt.Sprint("/transfers/", id), fmt.Sprintf(`{"payer":"%d","payee":"%d","amount":1}`, payer, payer+1))
		})
	}
}

// call returns the service's answer, and an error unless that is a success.
func (s *stage) call(method, path, body string) (answer string, err error) {
	request, err := http.NewRequestWithContext(s.running, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text)
	}
	return string(text), err
}
