package pgfault

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// See TestADarkHostIsTriedLastUntilItAnswers.
const (
	// A dark address is asked for a sign of life this often, and gets as long to give it.
	darkCheckEvery = 3 * time.Second
	// It is forgotten once no dial has passed it over for this long.
	darkForgottenAfter = 5 * time.Minute
)

// sslRequest is the shortest message that every server and pooler answers, and opens no session.
var sslRequest = []byte{0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f}

var errPassedOver = errors.New("the host was skipped, because it did not answer the last dial")

// A DialFunc is a pgconn.DialFunc.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// hosts remembers which of a pool's addresses are dark: a dial ran into its connect timeout
// there, and went on to another. It works under pgconn, which still chooses among the hosts
// that answer, by the user's order and target_session_attrs. Its zero value is ready.
type hosts struct {
	mu   sync.Mutex
	dark map[endpoint]time.Time // with when a dial last passed it over
}

type endpoint struct{ network, address string }

// Connect calls connect, which must give pgconn its context, and its DialFunc as wrapped. The dark
// addresses fail at once. If no other serves, connect is called again and tries them all.
// The dark ones are checked in the background until r stops.
func Connect[C any](ctx context.Context, r *Recovery, connect func(ctx context.Context, wrap func(DialFunc) DialFunc) (C, error)) (C, error) {
	try := func(w *walk) (C, error) {
		defer func() { w.timedOut = nil }() // It would keep the values of the caller's context alive.
		return connect(context.WithValue(ctx, w, w), w.wrap)
	}
	first := &walk{recovery: r, passOver: true}
	conn, err := try(first)
	if err == nil || !first.passedOver || Classify(err) != pool.DialTransient {
		return conn, err
	}
	return try(&walk{recovery: r})
}

// A walk is one pass of pgconn through the addresses.
type walk struct {
	recovery *Recovery
	passOver bool

	// These belong to the goroutine that connects.
	passedOver bool
	last       endpoint
	timedOut   func() bool // of the last address
}

func (w *walk) wrap(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		// pgconn also dials for cancel requests, under a context of its own. One can run
		// beside the walk, for a host that stalled when it was asked for its role.
		if ctx.Value(w) == nil {
			return dial(ctx, network, address)
		}
		to := endpoint{network, address}
		if to != w.last && w.timedOut != nil && w.timedOut() && w.recovery.hosts.markDark(w.last) {
			go w.recovery.watchDark(context.WithoutCancel(ctx), w.last, dial)
		}
		if w.passOver && w.recovery.hosts.passOver(to) {
			w.passedOver, w.timedOut = true, nil
			return nil, errPassedOver
		}
		conn, err := dial(ctx, network, address)
		// The context is that of the whole attempt, so it also shows a host that accepts and then says nothing.
		w.last, w.timedOut = to, func() bool { return isTimeout(err) || isTimeout(ctx.Err()) }
		return conn, err
	}
}

func isTimeout(err error) bool {
	return os.IsTimeout(err) || errors.Is(err, context.DeadlineExceeded)
}

// passOver reports whether the address is dark.
func (h *hosts) passOver(e endpoint) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, isDark := h.dark[e]
	if isDark {
		h.dark[e] = time.Now()
	}
	return isDark
}

// markDark remembers the address, and reports whether that is news.
func (h *hosts) markDark(e endpoint) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := h.dark[e]; known {
		return false
	}
	if h.dark == nil {
		h.dark = map[endpoint]time.Time{}
	}
	h.dark[e] = time.Now()
	return true
}

// wanted reports whether a dial has passed the address over lately.
func (h *hosts) wanted(e endpoint) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.dark[e]) < darkForgottenAfter
}

func (h *hosts) forget(e endpoint) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.dark, e)
}

// watchDark forgets a dark address once it answers, or no dial needs to know. Its checks
// have the values of the given context.
func (r *Recovery) watchDark(values context.Context, e endpoint, dial DialFunc) {
	defer r.hosts.forget(e)
	ctx, cancel := context.WithCancel(values)
	defer cancel()
	defer context.AfterFunc(r.running, cancel)()
	r.guard("DialFunc", func() {
		for ctx.Err() == nil && !answers(ctx, e, dial) && r.hosts.wanted(e) {
		}
	})
}

// answers reports whether the address gives a sign of life. A refusal is one: it costs a dial no
// time. Otherwise answers takes the whole of darkCheckEvery.
func answers(ctx context.Context, e endpoint, dial DialFunc) bool {
	ctx, cancel := context.WithTimeout(ctx, darkCheckEvery)
	defer cancel()
	conn, err := dial(ctx, e.network, e.address)
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		if _, err = conn.Write(sslRequest); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	if isTimeout(err) { // The dialler may have a shorter timeout of its own.
		<-ctx.Done()
	}
	return ctx.Err() == nil
}
