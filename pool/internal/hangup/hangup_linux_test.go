package hangup_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/hangup"
)

const patience = 20 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, network string) (ours, peer net.Conn) {
	t.Helper()
	address := "127.0.0.1:0"
	if network == "unix" {
		address = filepath.Join(t.TempDir(), "s")
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	must(t, err)
	defer listener.Close()
	ours, err = new(net.Dialer).DialContext(t.Context(), network, listener.Addr().String())
	must(t, err)
	peer, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() { _, _ = ours.Close(), peer.Close() })
	return ours, peer
}

// A watch fails the test if it is reported twice.
type watch struct {
	hungUp chan struct{}
	stop   func()
}

func startWatch(t *testing.T, w *hangup.Watcher, conn net.Conn) watch {
	t.Helper()
	hungUp := make(chan struct{})
	stop := sync.OnceFunc(w.Watch(conn, func() { close(hungUp) }))
	t.Cleanup(stop)
	return watch{hungUp, stop}
}

func (w watch) await(t *testing.T) {
	t.Helper()
	select {
	case <-w.hungUp:
	case <-time.After(patience):
		t.Fatal("the hang-up was not reported")
	}
}

// quiet relies on order: a hang-up that came later has been reported, so any of w's would have been.
func (w watch) quiet(t *testing.T, watcher *hangup.Watcher) {
	t.Helper()
	ours, peer := connect(t, "tcp")
	later := startWatch(t, watcher, ours)
	must(t, peer.Close())
	later.await(t)
	select {
	case <-w.hungUp:
		t.Fatal("a hang-up was reported")
	default:
	}
}

func TestEveryKindOfHangUpIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		network string
		hangUp  func(net.Conn) error
	}{
		"Close":     {"tcp", net.Conn.Close},
		"Unix":      {"unix", net.Conn.Close},
		"HalfClose": {"tcp", func(c net.Conn) error { return c.(*net.TCPConn).CloseWrite() }},
		"Reset":     {"tcp", func(c net.Conn) error { _ = c.(*net.TCPConn).SetLinger(0); return c.Close() }},
	} {
		t.Run(name, func(t *testing.T) {
			var watcher hangup.Watcher
			ours, peer := connect(t, c.network)
			w := startWatch(t, &watcher, ours)
			must(t, c.hangUp(peer))
			w.await(t)
			startWatch(t, new(hangup.Watcher), ours).await(t) // also if it came before the watch
		})
	}
}

func TestDataIsNeitherAHangUpNorConsumed(t *testing.T) {
	var watcher hangup.Watcher
	ours, peer := connect(t, "tcp")
	w := startWatch(t, &watcher, ours)
	_, err := io.WriteString(peer, "notification")
	must(t, err)
	w.quiet(t, &watcher)
	must(t, peer.Close())
	w.await(t)
	if got, err := io.ReadAll(ours); string(got) != "notification" || err != nil {
		t.Fatalf("read %q, %v", got, err)
	}
}

func TestAStoppedWatchIsNotReported(t *testing.T) {
	var watcher hangup.Watcher
	other, _ := connect(t, "tcp")
	startWatch(t, &watcher, other)
	ours, peer := connect(t, "tcp")
	w := startWatch(t, &watcher, ours)
	w.stop()
	must(t, peer.Close())
	w.quiet(t, &watcher)
}

func TestStoppingAClosedSocketSparesTheNextWithItsDescriptor(t *testing.T) {
	var watcher hangup.Watcher
	old, oldPeer := connect(t, "tcp")
	stale := startWatch(t, &watcher, old)
	must(t, old.Close())
	must(t, oldPeer.Close())
	var hangUps []func()
	for range 4 {
		ours, peer := connect(t, "tcp")
		w := startWatch(t, &watcher, ours)
		hangUps = append(hangUps, func() { must(t, peer.Close()); w.await(t) })
	}
	stale.stop()
	for _, hangUp := range hangUps {
		hangUp()
	}
}

func TestAConnectionWithoutASocketIsNeverReported(t *testing.T) {
	var watcher hangup.Watcher
	ours, peer := net.Pipe()
	piped, absent := startWatch(t, &watcher, ours), startWatch(t, &watcher, nil)
	must(t, peer.Close())
	piped.quiet(t, &watcher)
	absent.quiet(t, &watcher)
}

func awaitWatchers(t *testing.T, want int) {
	t.Helper()
	buffer := make([]byte, 1<<20)
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		goroutines := strings.Count(string(buffer[:runtime.Stack(buffer, true)]), "hangup.(*Watcher).run(")
		descriptors, err := filepath.Glob("/proc/self/fd/*")
		must(t, err)
		epolls := len(slices.DeleteFunc(descriptors, func(path string) bool {
			target, _ := os.Readlink(path)
			return !strings.Contains(target, "eventpoll")
		})) - 1 // the runtime has one
		if goroutines == want && epolls == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines and %d descriptors, want %d of each", goroutines, epolls, want)
		}
	}
}

func TestManySocketsShareOneGoroutineThatEndsWithTheLast(t *testing.T) {
	var watcher hangup.Watcher
	for range 2 {
		var (
			watches []watch
			peers   []net.Conn
		)
		for range 150 {
			ours, peer := connect(t, "tcp")
			watches, peers = append(watches, startWatch(t, &watcher, ours)), append(peers, peer)
		}
		awaitWatchers(t, 1)
		for _, peer := range peers {
			must(t, peer.Close())
		}
		for _, w := range watches {
			w.await(t)
			w.stop()
		}
		awaitWatchers(t, 0)
	}
}

func TestStopDoesNotWaitForAHandler(t *testing.T) {
	var watcher hangup.Watcher
	ours, peer := connect(t, "tcp")
	entered, stopped := watch{hungUp: make(chan struct{})}, make(chan struct{})
	stop := watcher.Watch(ours, func() { close(entered.hungUp); <-stopped })
	must(t, peer.Close())
	entered.await(t)
	stop()
	close(stopped)
	awaitWatchers(t, 0)
}
