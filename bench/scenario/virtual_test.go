package scenario

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
)

// RunInVirtualTime is [Lab.Run] on a PostgreSQL in memory, where a busy machine
// changes nothing. The scenario may use neither the rig's server nor its login.
func RunInVirtualTime(t *testing.T, s Scenario, v Variant, kind subject.Kind) Figures {
	t.Helper()
	figures := Figures{}
	synctest.Test(t, func(t *testing.T) {
		connConfig, err := pgx.ParseConfig(fakepg.DSN)
		if err != nil {
			t.Fatal(err)
		}
		var n virtualNetwork
		n.SetLatency(0)
		n.SetDialDelay(0)
		connConfig.DialFunc = n.dial
		pool, err := kind.Open(connConfig, s.variants[v].settings())
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{ctx: t.Context(), network: &n, limitRole: n.limitRole, connConfig: connConfig, pool: pool, figures: figures}
		if err := s.variants[v].run(r); err != nil {
			t.Error(err)
		}
		n.server.Close()
		if err := pool.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
		time.Sleep(patient) // pgxpool's own goroutines may outlast its Close
	})
	return figures
}

// A virtualNetwork does to a server in memory what the proxy does to a real one.
type virtualNetwork struct {
	server fakepg.Server
	writes fakepg.Writes

	mu           sync.Mutex
	behaviour    fakepg.Behaviour
	dialsAtReset int
}

// These are the times with nothing added. If they were zero, callers who retry at once would stop the clock.
const loopbackRoundTrip, loopbackDial = 100 * time.Microsecond, 10 * ms

func (n *virtualNetwork) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return n.writes.Count(n.server.Dial(ctx, network, address))
}

func (n *virtualNetwork) change(edit func(*fakepg.Behaviour)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(&n.behaviour)
	n.server.Set(n.behaviour)
}

func (n *virtualNetwork) SetDialDelay(delay time.Duration) {
	n.change(func(b *fakepg.Behaviour) { b.DialTime = loopbackDial + delay })
}

func (n *virtualNetwork) SetLatency(roundTrip time.Duration) {
	n.change(func(b *fakepg.Behaviour) { b.RoundTrip = loopbackRoundTrip + roundTrip })
}

func (n *virtualNetwork) limitRole(sessions int) error {
	n.change(func(b *fakepg.Behaviour) { b.MaxSessions = sessions })
	return nil
}

func (n *virtualNetwork) Refuse() {
	n.change(func(b *fakepg.Behaviour) { b.DialErr = fakepg.ErrRefused })
}
func (n *virtualNetwork) Restore()     { n.change(func(b *fakepg.Behaviour) { b.DialErr = nil }) }
func (n *virtualNetwork) SilenceOpen() { n.server.SilenceOpen() }
func (n *virtualNetwork) Cut()         { n.server.KillOpen() }

func (n *virtualNetwork) Counts() faultproxy.Counts {
	n.mu.Lock()
	defer n.mu.Unlock()
	return faultproxy.Counts{Dials: n.server.Counts().Dials - n.dialsAtReset, RoundTrips: int(n.writes.Load())}
}

func (n *virtualNetwork) ResetCounts() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialsAtReset = n.server.Counts().Dials
	n.writes.Store(0)
}
