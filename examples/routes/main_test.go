package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) (client *http.Client, url string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	transport, err := newTransport()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.hosts.Close)
	return &http.Client{Transport: transport}, server.URL
}

func TestAServerThatIsDownFailsOnlyItsOwnCalls(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	const upTo50 = `(50|[ 1-4]\d)`
	want := regexp.MustCompile(`^quick answered 300 of 300, at most ` + upTo50 + ` at once, breaker closed
slow  answered 300 of 300, at most ` + upTo50 + ` at once, breaker closed
down  answered   0 of 300, at most  0 at once, breaker (half-)?open
$`)
	if !want.MatchString(out.String()) {
		t.Errorf("got\n%s", &out)
	}
}

func TestAConnectionIsReusedUntilTheServerSaysClose(t *testing.T) {
	client, url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hints":
			w.WriteHeader(http.StatusEarlyHints)
		case "/chunks":
			_ = http.NewResponseController(w).Flush()
		case "/last":
			w.Header().Set("Connection", "close")
		}
		fmt.Fprint(w, r.RemoteAddr)
	})
	var first string
	for i, path := range []string{"/", "/hints", "/chunks", "/last", "/next"} {
		peer, err := get(t.Context(), client, url+path)
		if i == 0 {
			first = peer
		}
		if err != nil || peer == "" || (peer == first) == (path == "/next") {
			t.Errorf("%s: got %q, %v; the first call came from %s", path, peer, err, first)
		}
	}
}

func TestAnAbandonedAnswerDoesNotReachTheNextCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client, url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cancelled":
			cancel()
			<-r.Context().Done()
		case "/huge":
			_, _ = io.WriteString(w, strings.Repeat("x", 2*largestBody))
		}
		fmt.Fprint(w, "answer")
	})
	if _, err := get(ctx, client, url+"/cancelled"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	if _, err := get(t.Context(), client, url+"/huge"); !errors.As(err, new(*http.MaxBytesError)) {
		t.Errorf("got %v, want MaxBytesError", err)
	}
	if body, err := get(t.Context(), client, url); body != "answer" || err != nil {
		t.Errorf("got %.20q, %v", body, err)
	}
}

func TestHTTPSIsRefusedAndNotSentInTheClear(t *testing.T) {
	client, url := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the server was called") })
	if _, err := get(t.Context(), client, strings.Replace(url, "http:", "https:", 1)); err == nil {
		t.Error("got no error")
	}
}
