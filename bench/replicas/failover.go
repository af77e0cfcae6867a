package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// failover times both pools in the same promotions, from the order to promote until a write has worked.
func (r *rig) failover(ctx context.Context) error {
	fmt.Fprintln(r.out, "the old primary\tPrimary()\ta pool with target_session_attrs=read-write")
	for _, fate := range []string{"refuses", "refuses", "refuses", "is silent", "is silent"} {
		if err := r.promote(ctx, fate); err != nil {
			return err
		}
		r.hosts[0], r.hosts[1] = r.hosts[1], r.hosts[0]
		if err := errors.Join(r.hosts[1].Rejoin(r.hosts[0].Postgres), r.hosts[2].Rejoin(r.hosts[0].Postgres)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) promote(ctx context.Context, fate string) error {
	config := r.config(r.hosts, time.Millisecond, "target_session_attrs=read-write", "connect_timeout=2")
	c, err := pgxpool.NewCluster(ctx, config)
	if err != nil {
		return err
	}
	defer c.Close()
	plain, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer plain.Close()
	pools, old := [...]*pgxpool.Pool{c.Primary(), plain}, r.hosts[0]
	if err := errors.Join(writeUntilItWorks(ctx, pools[0]), writeUntilItWorks(ctx, pools[1])); err != nil {
		return err
	}

	if fate == "is silent" {
		old.proxy.SilenceAll()
		defer old.proxy.Cut()
		defer old.proxy.Restore()
	}
	if err := old.Stop(testserver.Immediate); err != nil {
		return err
	}
	var (
		writers sync.WaitGroup
		resumed [len(pools)]time.Time
		errs    [len(pools)]error
	)
	for i, p := range pools {
		writers.Go(func() {
			errs[i] = writeUntilItWorks(ctx, p)
			resumed[i] = time.Now()
		})
	}
	sleep(ctx, time.Second) // A failover tool takes at least this long to decide.
	ordered := time.Now()
	err = r.hosts[1].Promote()
	writers.Wait()
	fmt.Fprintf(r.out, "%s\t%v\t%v\n", fate, resumed[0].Sub(ordered).Round(time.Millisecond), resumed[1].Sub(ordered).Round(time.Millisecond))
	return errors.Join(err, errs[0], errs[1])
}

func writeUntilItWorks(ctx context.Context, p *pgxpool.Pool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		try, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		_, err := p.Exec(try, writeSQL)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		}
		sleep(ctx, writePause)
	}
}
