package testserver

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	loopback = "127.0.0.1"

	// patience bounds every wait on a server. It is generous because the
	// machine may be loaded; nothing waits this long when all is well.
	patience = 90 * time.Second
)

//go:embed janitor.sh
var janitorScript string

// A workspace is one server's folder and port, and the one process at a time
// that runs there.
type workspace struct {
	dir  string
	port string
	// claim keeps other workspaces, of any process, off the port while nothing listens on it.
	claim io.Closer
	// abort ends a process at once and lets it leave nothing outside dir.
	abort syscall.Signal

	janitor   *exec.Cmd
	toJanitor io.WriteCloser

	mu      sync.Mutex
	running *process
	closed  bool
}

type process struct {
	*exec.Cmd
	exited chan struct{}
	err    error // readable once exited is closed
}

// newWorkspace makes a workspace and calls setUp on it. If that fails, the
// workspace is removed.
func newWorkspace(name string, abort syscall.Signal, setUp func(*workspace) error) error {
	w, err := openWorkspace(name, abort)
	if err == nil {
		if err = setUp(w); err != nil {
			err = errors.Join(err, w.Close())
		}
	}
	if err != nil {
		return fmt.Errorf("testserver: starting %s: %w", name, err)
	}
	return nil
}

func openWorkspace(name string, abort syscall.Signal) (*workspace, error) {
	port, claim, err := claimPort()
	if err != nil {
		return nil, err
	}
	// Not TMPDIR: it may be closed to the server's account, or too long for a
	// Unix socket's path.
	dir, err := os.MkdirTemp("/tmp", "tidemark-"+name+"-")
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	w := &workspace{dir: dir, port: port, claim: claim, abort: abort}
	w.janitor = exec.Command("sh", "-c", janitorScript, "janitor", dir, strconv.Itoa(int(abort)))
	w.janitor.SysProcAttr = detached()
	if err = giveToServerAccount(dir); err == nil {
		if w.toJanitor, err = w.janitor.StdinPipe(); err == nil {
			err = w.janitor.Start()
		}
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir), claim.Close())
	}
	return w, nil
}

// claimPort picks below the range that the kernel gives to outgoing connections,
// so that none of them takes the port while its server is stopped. The claim is
// the UDP port of the same number, which no server needs.
func claimPort() (port string, claim io.Closer, err error) {
	for range 100 {
		port = strconv.Itoa(10_000 + rand.IntN(22_000))
		addr := net.JoinHostPort(loopback, port)
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", addr); err == nil {
			return port, claim, l.Close()
		}
		claim.Close()
	}
	return "", nil, fmt.Errorf("no free port: %w", err)
}

// Addr is the server's host:port. It stays the same across restarts.
func (w *workspace) Addr() string { return net.JoinHostPort(loopback, w.port) }

// Log returns what the server has printed so far.
func (w *workspace) Log() string {
	text, err := os.ReadFile(w.path("log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Close ends the server and removes its files. Later calls do nothing.
func (w *workspace) Close() error {
	w.mu.Lock()
	repeated := w.closed
	w.closed = true
	w.mu.Unlock()
	if repeated {
		return nil
	}
	return errors.Join(w.stop(w.abort), w.toJanitor.Close(), w.janitor.Wait(), w.claim.Close())
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) writeFile(name, text string) error {
	if err := os.WriteFile(w.path(name), []byte(text), 0o600); err != nil {
		return err
	}
	return giveToServerAccount(w.path(name))
}

func (w *workspace) launch(program string, args ...string) (*process, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.closed:
		return nil, errors.New("the server is closed")
	case w.running != nil:
		return nil, errors.New("the server is already running")
	}
	log, err := os.OpenFile(w.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &process{Cmd: exec.Command(program, args...), exited: make(chan struct{})}
	p.Dir = w.dir
	p.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.dir, "TMPDIR=" + w.dir, "LC_ALL=C"}
	p.Stdout, p.Stderr = log, log
	p.SysProcAttr = asServerAccount()
	if err := p.Start(); err != nil {
		return nil, fmt.Errorf("%w (under root it runs as the user nobody)", err)
	}
	w.running = p
	fmt.Fprintln(w.toJanitor, p.Process.Pid)
	go func() {
		p.err = p.Wait()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.running = nil
		fmt.Fprintln(w.toJanitor)
		close(p.exited)
	}()
	return p, nil
}

// run runs a set-up program to its end.
func (w *workspace) run(program string, args ...string) error {
	p, err := w.launch(program, args...)
	if err != nil {
		return err
	}
	<-p.exited
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", program, p.err, w.Log())
	}
	return nil
}

// serve starts a server and waits until probe succeeds.
func (w *workspace) serve(probe func() error, program string, args ...string) error {
	p, err := w.launch(program, args...)
	if err != nil {
		return err
	}
	if err := poll(p.exited, probe); err != nil {
		return fmt.Errorf("%s did not come up: %w\n%s", program, err, w.Log())
	}
	return nil
}

// stop signals the running process, if there is one, and waits for its end.
func (w *workspace) stop(signal syscall.Signal) error {
	w.mu.Lock()
	p := w.running
	w.mu.Unlock()
	if p == nil {
		return nil
	}
	if err := p.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("testserver: %s did not stop:\n%s", p.Path, w.Log())
	}
}

// poll repeats try until it succeeds. When giveUp closes or patience runs out,
// it returns the last error.
func poll(giveUp <-chan struct{}, try func() error) error {
	timeout := time.After(patience)
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-giveUp:
			return err
		case <-timeout:
			return err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// answers returns a probe that sends greeting and succeeds on any reply.
func (w *workspace) answers(greeting string) func() error {
	return func() error {
		conn, err := net.Dial("tcp", w.Addr())
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
			return err
		}
		if _, err := io.WriteString(conn, greeting); err != nil {
			return err
		}
		_, err = conn.Read(make([]byte, 1))
		return err
	}
}

// forTest fails the test on err, or else closes server when the test ends.
func forTest[S io.Closer](tb testing.TB, server S, err error) S {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	return server
}
