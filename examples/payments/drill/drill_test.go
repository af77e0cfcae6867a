package main

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/internal/poll"
)

func TestTheDashboardAndTheProbeFollowAChangedPasswordAndAnOutage(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	service := filepath.Join(t.TempDir(), "payments")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", service, "..").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	s := &stage{log: io.Discard}
	defer func() { check(s.close()) }()
	check(s.start(t.Context(), service))
	isReady := func() bool {
		_, err := s.call(http.MethodGet, "/ready", "")
		return err == nil
	}

	for dialError, begin := range map[string]func(*stage) (func() error, error){"password authentication failed": changePassword, "failed to connect": stopServer} {
		end, err := begin(s)
		check(err)
		check(poll.Retry(time.Minute, func() error {
			state, err := s.call(http.MethodGet, "/debug/pools?format=json", "")
			if err == nil && (!strings.Contains(state, "payments: It cannot connect") || !strings.Contains(state, dialError)) {
				err = fmt.Errorf("the dashboard does not say %q: %.1500s", dialError, state)
			}
			return err
		}))
		if isReady() {
			t.Error("the service says that it is ready")
		}
		check(end())
		poll.Until(t, "the service is ready again", isReady)
	}
	_, err := s.call(http.MethodPost, "/debug/pools", `{"pool": "payments", "action": "resize", "size": 20}`)
	check(err)
}
