package topology

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// A Host is the cluster's side of one address. Only Poll is called without the topology's lock, so the others must not block.
type Host interface {
	Name() string
	// Poll asks the host for a report. If anew is set it uses a new connection, which may lead to another server.
	Poll(ctx context.Context, anew bool) (Report, error)
	// Load returns how many reads the host has, running and waiting.
	Load() int
	// Suspend says why the host must get no reads, or with nil that it may again.
	Suspend(cause error)
	// Reset says that the host's connections for reads are of no more use.
	Reset()
}

// A Topology is what a cluster knows of its hosts. All its methods are safe for concurrent use.
type Topology struct {
	hosts    []*host
	logger   *slog.Logger
	onMove   func()
	running  context.Context //nolint:containedctx // It ends with Close.
	stop     context.CancelFunc
	watchers sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{} // closed, and replaced, whenever a poll has ended or become overdue
	term    *term         // nil until a primary has been followed
	// trouble says why the term's primary cannot be relied on now. conflict says that another host claims the role.
	trouble  error
	conflict bool
	history  history
	turn     uint32 // It rotates the choice among equal replicas.
	window   time.Time
}

type host struct {
	Host
	index int
	wake  chan struct{}
	reads atomic.Int64

	// These describe the latest poll that has ended.
	sent, ended time.Time
	err         error

	// These are from the polls that worked.
	report         Report
	took, tookLast time.Duration
	primarySince   time.Time // when its server first claimed the role
	lag            time.Duration
	lacks          int64 // a position that it has failed to reach in time, or zero
	stalled        bool  // it lacks one, and has replayed nothing since the poll before
	diverged       bool  // it has been seen ahead of the primary

	polling  time.Time // when the latest poll was sent, which may be under way
	overdue  bool      // that poll is
	wanted   time.Time // a caller waits for a poll that is sent no earlier
	inDemand bool      // there has been a read since polling

	unfit       error    // why it serves no reads as a replica
	readsBefore [2]int64 // at the start of the present window, and of the one before
}

// New returns a topology that has yet to be started. onMove is called, under the lock, when the primary is another server than before.
func New(ctx context.Context, hosts []Host, logger *slog.Logger, onMove func()) *Topology {
	t := &Topology{logger: logger, onMove: onMove, changed: make(chan struct{}), trouble: errUndecided}
	t.running, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	for i, h := range hosts {
		t.hosts = append(t.hosts, &host{Host: h, index: i, wake: make(chan struct{}, 1), err: ErrNotPolled, unfit: ErrNotPolled})
	}
	return t
}

// Start begins the polls.
func (t *Topology) Start() {
	for _, h := range t.hosts {
		t.watchers.Go(func() { t.watch(h) })
	}
}

// Stop fails the callers who wait, and all later ones.
func (t *Topology) Stop() { t.stop() }

// Wait returns once the polls have ended, after Stop.
func (t *Topology) Wait() { t.watchers.Wait() }

// shareWindow is how long reads count towards a host's share: for one to two of these.
const shareWindow = 5 * time.Second

func (t *Topology) rollWindowLocked(now time.Time) {
	if now.Sub(t.window) < shareWindow {
		return
	}
	t.window = now
	for _, h := range t.hosts {
		h.readsBefore = [2]int64{h.reads.Load(), h.readsBefore[0]}
	}
}

// Hosts describes each host.
func (t *Topology) Hosts() []pool.Host {
	t.mu.Lock()
	defer t.mu.Unlock()
	hosts, total := make([]pool.Host, len(t.hosts)), 0.0
	for i, h := range t.hosts {
		hosts[i] = t.describeLocked(h)
		hosts[i].Share = float64(hosts[i].Reads - h.readsBefore[1])
		total += hosts[i].Share
	}
	for i := range hosts {
		hosts[i].Share /= max(total, 1)
	}
	return hosts
}

func (t *Topology) describeLocked(h *host) pool.Host {
	described := pool.Host{Name: h.Name(), Role: pool.RoleReplica, Err: h.unfit, Lag: h.lag, Reads: h.reads.Load()}
	switch {
	case h.err != nil:
		described.Role = pool.RoleUnknown
	case h.report.IsPrimary:
		described.Role = pool.RolePrimary
		if t.trouble != nil || t.term.host == h {
			described.Err = t.trouble
		}
	}
	return described
}

// Followed returns the index of the host that is the primary, or was last. It is -1 before there is one.
func (t *Topology) Followed() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.term == nil {
		return -1
	}
	return t.term.host.index
}
