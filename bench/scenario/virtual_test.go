package scenario

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/internal/faultproxy"
)

// RunInVirtualTime is [Lab.Run] on a PostgreSQL in memory, where a busy machine
// changes nothing. The scenario may ask of the network only what a dialer does.
func RunInVirtualTime(t *testing.T, s Scenario, v Variant, kind subject.Kind) Figures {
	t.Helper()
	figures := Figures{}
	synctest.Test(t, func(t *testing.T) {
		connConfig, err := pgx.ParseConfig(fakepg.DSN)
		if err != nil {
			t.Fatal(err)
		}
		var server virtualDialer
		server.Wire(&connConfig.Config)
		pool, err := kind.Open(connConfig, s.variants[v].settings())
		if err != nil {
			t.Fatal(err)
		}
		if err := s.variants[v].run(&rig{ctx: t.Context(), dialer: &server, pool: pool, figures: figures}); err != nil {
			t.Error(err)
		}
		if err := pool.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
		time.Sleep(patient) // pgxpool's own goroutines may outlast its Close
	})
	return figures
}

type virtualDialer struct {
	fakepg.Server
	dialsAtReset int
}

func (d *virtualDialer) SetDialDelay(delay time.Duration) { d.Set(fakepg.Behaviour{DialTime: delay}) }

func (d *virtualDialer) Counts() faultproxy.Counts {
	return faultproxy.Counts{Dials: d.Server.Counts().Dials - d.dialsAtReset}
}

func (d *virtualDialer) ResetCounts() { d.dialsAtReset = d.Server.Counts().Dials }
