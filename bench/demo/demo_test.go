package main

import (
	"bytes"
	"context"
	"errors"
	"image/png"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/sim"
	"github.com/tidemark-pool/tidemark/internal/testserver"
)

func init() { slog.SetDefault(slog.New(slog.DiscardHandler)) }

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func newThrowaway(t *testing.T, phases ...phase) *stage {
	t.Helper()
	s, err := throwawayServer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.close() })
	s.script.phases, s.script.deadline = phases, 10*sec
	return s
}

func TestTheDemoRestartsItsServerAndReportsBothPools(t *testing.T) {
	s := newThrowaway(t,
		phase{name: "steady", load: load.Steady(50, 400*ms)},
		phase{name: "restart", load: load.Steady(50, 1200*ms), stops: true, downFor: 300 * ms})
	o := options{report: filepath.Join(t.TempDir(), "new", "report.html"), picture: filepath.Join(t.TempDir(), "demo.png")}
	o.knee = sim.MovingKnee(t)
	var out strings.Builder
	if err := s.present(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}

	if err := s.presentPipelining(t.Context(), &out, ms); err != nil || !strings.Contains(out.String(), "256 callers, 1 ms") {
		t.Errorf("no comparison of pipelining: %v", err)
	}
	if n := strings.Count(s.throwaway.Log(), "received fast shutdown request"); n != 2 {
		t.Errorf("the server was stopped %d times, want once for each pool", n)
	}
	for _, want := range []string{`pgxpool \| Tidemark`, `\nall +[1-9]\d* \| +[1-9]`, `PeakWatermark: active [1-9]\d*, .* limit 16`} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("no %s in\n%s", want, &out)
		}
	}
	report := read(t, o.report)
	for _, want := range []string{"<svg", ">high mark<", ">Circuit breaker<", ">Tidemark<", "best size<", "<th>restart"} {
		if !bytes.Contains(report, []byte(want)) {
			t.Errorf("no %s in the report", want)
		}
	}
	withoutFonts := regexp.MustCompile(`url\(data:[^)]*\)`).ReplaceAll(report, nil)
	if bad := regexp.MustCompile(`\b(src|href)=|url\(|@import|NaN|\dInf`).Find(withoutFonts); bad != nil {
		t.Errorf("the report has %s", bad)
	}
	if _, err := png.Decode(bytes.NewReader(read(t, o.picture))); err != nil {
		t.Error(err)
	}
}

type cancelOn struct {
	text   string
	cancel context.CancelFunc
}

func (c cancelOn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte(c.text)) {
		c.cancel()
	}
	return len(p), nil
}

func TestAnInterruptEndsTheRunAndWritesNoReport(t *testing.T) {
	s := newThrowaway(t, phase{name: "endless", load: load.Steady(10, 3600*sec), stops: true, downFor: 3600 * sec})
	ctx, cancel := context.WithCancel(t.Context())
	o := options{report: filepath.Join(t.TempDir(), "report.html")}
	if err := s.present(ctx, o, cancelOn{"endless", cancel}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(o.report); err == nil {
		t.Error("a report was written")
	}
}

func TestAUsersServerIsOnlyReadAndNeverNamed(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{Settings: map[string]string{"log_statement": "all"}})
	before := len(server.Log())
	s, err := ownServer(t.Context(), server.DSN("pool_watermarks=on"))
	if err != nil {
		t.Fatal(err)
	}
	s.script.deadline = 60 * sec // Every request must reach the server, however busy the machine.
	for i := range s.script.phases {
		s.script.phases[i].load.Lasts = 400 * ms
	}
	o := options{report: filepath.Join(t.TempDir(), "report.html")}
	var out strings.Builder
	if err := s.present(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}

	statements := regexp.MustCompile(`statement: (.*)`).FindAllStringSubmatch(server.Log()[before:], -1)
	if want := 2 * len(s.script.trace()); len(statements) < want {
		t.Errorf("the server saw %d statements, want %d or more", len(statements), want)
	}
	for _, statement := range statements {
		if !regexp.MustCompile(`^(select pg_sleep\([\d.]+\)|-- ping)$`).MatchString(statement[1]) {
			t.Fatalf("the server saw %q", statement[1])
		}
	}
	for _, secret := range []string{testserver.Password, server.Addr()} {
		if strings.Contains(out.String()+string(read(t, o.report)), secret) {
			t.Errorf("the output or the report shows %s", secret)
		}
	}
}

func TestAFaultyDSNIsAnErrorWithoutThePassword(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	for _, dsn := range []string{
		" ",
		strings.Replace(server.DSN(), testserver.Password, "hunter2", 1),
		server.DSN("password=hunter2", "connect_timeout=soon"),
		"host=127.0.0.1 password='hunter2",
	} {
		t.Setenv(dsnVariable, dsn)
		if err := run(t.Context(), options{ownServer: true}, io.Discard); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", dsn, err)
		}
	}
}

func TestTheEnvironmentChoosesNoPartOfTheServer(t *testing.T) {
	server := testserver.NewPostgres(t, testserver.PostgresOptions{})
	host, port, _ := net.SplitHostPort(server.Addr())
	t.Setenv("PGHOST", host)
	t.Setenv("PGPORT", port)
	t.Setenv("PGDATABASE", "missing")
	t.Setenv("PGSERVICE", "missing")
	t.Setenv("PGPASSWORD", testserver.Password)
	if _, err := ownServer(t.Context(), "host="+host+" port="+port+" user=postgres"); err != nil {
		t.Error(err)
	}
	if os.Getenv("PGHOST")+os.Getenv("PGPORT") != "" {
		t.Error("PGHOST or PGPORT would complete a string that lacks them")
	}
}
