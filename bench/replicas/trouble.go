package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

const (
	window     = 100 * time.Millisecond
	readEvery  = 2 * time.Millisecond
	faultLasts = 5 * time.Second
	watchAfter = 7 * time.Second

	shedBelow, regainedAt = 0.05, 0.35
)

// trouble times how one of two replicas loses its share of the reads, and gets it back.
func (r *rig) trouble(ctx context.Context) error {
	bad := r.hosts[2]
	always := func(f func()) func() error {
		return func() error {
			f()
			return nil
		}
	}
	exec := func(sql string) func() error { return func() error { return bad.Exec(sql) } }
	fmt.Fprintln(r.out, "a replica\tbound\tunder 5% after\tfailed reads\tover 35% again after")
	for _, fault := range []struct {
		name          string
		cause, repair func() error
	}{
		{"turns slow (50 ms)", always(func() { bad.proxy.SetLatency(50 * time.Millisecond) }), always(func() { bad.proxy.SetLatency(time.Millisecond) })},
		{"stops replaying", exec("select pg_wal_replay_pause()"), exec("select pg_wal_replay_resume()")},
		{"goes silent", always(bad.proxy.SilenceAll), always(bad.proxy.Restore)},
	} {
		for _, maxLag := range []time.Duration{0, time.Second} {
			err := r.whileWriting(ctx, writePause, func() error {
				fmt.Fprintf(r.out, "%s\t%v\t", fault.name, maxLag)
				return r.watchShare(ctx, bad, maxLag, fault.cause, fault.repair)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rig) watchShare(ctx context.Context, bad host, maxLag time.Duration, cause, repair func() error) error {
	c, err := pgxpool.NewCluster(ctx, r.config(r.hosts, time.Millisecond, "pool_max_conns=8", "connect_timeout=30"))
	if err != nil {
		return err
	}
	defer c.Close()
	defer bad.proxy.Cut() // Close would wait for the reads that were sent into the silence.
	var reads sync.WaitGroup
	offer(ctx, &reads, c.Reader(maxLag), time.Second)
	err = cause()
	during := offer(ctx, &reads, c.Reader(maxLag), faultLasts)
	err = errors.Join(err, repair())
	after := offer(ctx, &reads, c.Reader(maxLag), watchAfter)
	reads.Wait()

	var shed, failed int
	for i := range during {
		w := &during[i]
		if float64(w.byPort[bad.port()]+w.byPort[0]) >= shedBelow*float64(len(w.took)) {
			shed = i + 1
		}
		failed += w.byPort[0]
	}
	regained := "never"
	for i := len(after) - 1; i >= 0; i-- {
		w := &after[i]
		if float64(w.byPort[bad.port()]) > regainedAt*float64(len(w.took)) {
			regained = (time.Duration(i+1) * window).String()
		}
		failed += w.byPort[0]
	}
	fmt.Fprintf(r.out, "%v\t%d\t%s\n", time.Duration(shed)*window, failed, regained)
	return err
}

// offer starts reads at a steady rate, and tallies them by the window in which they began. One that fails has the port zero.
func offer(ctx context.Context, reads *sync.WaitGroup, q querier, length time.Duration) []tally {
	windows, began := make([]tally, length/window), time.Now()
	for at := time.Duration(0); at < length; at += readEvery {
		sleep(ctx, at-time.Since(began))
		reads.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			port, err := read(ctx, q, 1)
			windows[at/window].add(port, 0, err)
		})
	}
	return windows
}
