package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// A tally is the reads of one subject.
type tally struct {
	mu     sync.Mutex
	took   []time.Duration
	byPort map[int]int
	spent  time.Duration
	err    error
}

// load has each caller read again as soon as it can, after the pause.
func (t *tally) load(ctx context.Context, q querier, callers int, pause, length time.Duration) {
	var all sync.WaitGroup
	began := time.Now()
	for id := range callers {
		all.Go(func() {
			for ; time.Since(began) < length && ctx.Err() == nil; id++ {
				time.Sleep(pause)
				called := time.Now()
				port, err := read(ctx, q, id)
				t.add(port, time.Since(called), err)
			}
		})
	}
	all.Wait()
	t.spent += time.Since(began)
}

func (t *tally) add(port int, took time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byPort == nil {
		t.byPort = map[int]int{}
	}
	t.byPort[port]++
	t.took, t.err = append(t.took, took), cmp.Or(t.err, err)
}

const tallyHeading = "reads/s\tmedian\tp99\tprimary\treplica 1\treplica 2"

func (r *rig) print(label string, t *tally) error {
	n := len(t.took)
	if t.err != nil || n == 0 {
		return t.err
	}
	slices.Sort(t.took)
	fmt.Fprintf(r.out, "%s\t%.0f\t%v\t%v", label, float64(n)/t.spent.Seconds(),
		t.took[n/2].Round(time.Microsecond), t.took[n*99/100].Round(time.Microsecond))
	for _, h := range r.hosts {
		fmt.Fprintf(r.out, "\t%.1f%%", 100*float64(t.byPort[h.port()])/float64(n))
	}
	fmt.Fprintln(r.out)
	return nil
}

func (r *rig) reads(ctx context.Context) error {
	fmt.Fprintln(r.out, "round trip\tcallers\t\t"+tallyHeading)
	return r.whileWriting(ctx, writePause, func() error {
		return cmp.Or(r.compare(ctx, time.Millisecond), r.compare(ctx, 0))
	})
}

// compare gives the plain pool as many connections to its one replica as the cluster has to both.
func (r *rig) compare(ctx context.Context, roundTrip time.Duration) error {
	plain, err := pgxpool.NewWithConfig(ctx, r.config(r.hosts[1:2], roundTrip, "pool_max_conns=8"))
	if err != nil {
		return err
	}
	defer plain.Close()
	c, err := pgxpool.NewCluster(ctx, r.config(r.hosts, roundTrip, "pool_max_conns=4"))
	if err != nil {
		return err
	}
	defer c.Close()
	subjects := []struct {
		name string
		querier
	}{
		{"a pool on a replica", plain},
		{"Reader(time.Second)", c.Reader(time.Second)},
		{"Reader(0)", c.Reader(0)},
		{"the pool, pipelined", plain.Pipelined()},
		{"Reader(time.Second), pipelined", c.Reader(time.Second).Pipelined()},
		{"Reader(0), pipelined", c.Reader(0).Pipelined()},
	}
	for _, s := range subjects {
		new(tally).load(ctx, s, 64, 0, 300*time.Millisecond) // This opens and prepares.
	}
	for _, callers := range []int{1, 64} {
		tallies := make([]tally, len(subjects))
		for range 3 {
			for i, s := range subjects {
				tallies[i].load(ctx, s, callers, 0, *turn)
			}
		}
		for i, s := range subjects {
			if err := r.print(fmt.Sprintf("%v\t%d\t%s", roundTrip, callers, s.name), &tallies[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// quiet shows where reads run when no commit flushes what else the primary logs, as a replica then lacks that.
func (r *rig) quiet(ctx context.Context) error {
	c, err := pgxpool.NewCluster(ctx, r.config(r.hosts, time.Millisecond))
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Fprintln(r.out, "a commit every\tbound\t"+tallyHeading)
	for _, pause := range []time.Duration{time.Second, time.Hour} {
		var (
			bounds  = [...]time.Duration{0, time.Second}
			tallies [len(bounds)]tally
			all     sync.WaitGroup
		)
		err := r.whileWriting(ctx, pause, func() error {
			for i, maxLag := range bounds {
				all.Go(func() { tallies[i].load(ctx, c.Reader(maxLag), 1, 5*time.Millisecond, 20**turn) })
			}
			all.Wait()
			return nil
		})
		for i, maxLag := range bounds {
			err = cmp.Or(err, r.print(fmt.Sprintf("%v\t%v", pause, maxLag), &tallies[i]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
