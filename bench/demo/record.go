package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
	"github.com/tidemark-pool/tidemark/internal/testserver"
	"github.com/tidemark-pool/tidemark/wm"
)

const sampleEvery = 10 * ms

// A recording is one pool's way through a script.
type recording struct {
	kind    subject.Kind
	results load.Results
	samples []sample
	peak    *wm.Watermark // nil for a pool without watermarks, which has no breaker either
}

type sample struct {
	subject.Counts
	waiting int
	breaker wm.CircuitState
}

// A recorder watches a pool from outside, so that both are measured alike.
type recorder struct {
	*stage
	pool      subject.Pool
	marks     wm.PoolWatermarker // or nil
	generator load.Generator
	waiting   atomic.Int64
}

func (s *stage) record(ctx context.Context, kind subject.Kind, progress io.Writer) (recording, error) {
	pool, err := kind.Open(s.connConfig, s.script.settings)
	if err != nil {
		return recording{}, err
	}
	r := &recorder{stage: s, pool: pool, generator: load.Start(s.script.deadline)}
	if p, ok := pool.(subject.Watermarked); ok {
		r.marks = p.Watermarks()
	}

	fmt.Fprintf(progress, "\n%s\n", kind)
	rec := recording{kind: kind}
	playing, abort := context.WithCancel(ctx)
	defer abort()
	var running sync.WaitGroup
	running.Go(func() { rec.results = r.generator.Run(playing, s.script.trace(), r.request) })
	running.Go(func() { rec.samples = r.sample(playing) })
	if err = r.direct(playing, progress); err != nil {
		abort()
	}
	running.Wait()
	if err == nil && r.marks != nil {
		rec.peak, err = r.marks.PeakWatermark(ctx)
	}
	return rec, errors.Join(err, pool.Shutdown(ctx))
}

// request makes the script's calls in turn, each on a loan of its own.
func (r *recorder) request(ctx context.Context, acquired func()) error {
	acquired = sync.OnceFunc(acquired)
	for _, query := range r.script.queries {
		if err := r.call(ctx, query, acquired); err != nil {
			return err
		}
	}
	return nil
}

func (r *recorder) call(ctx context.Context, query time.Duration, acquired func()) error {
	r.waiting.Add(1)
	stopWaiting := sync.OnceFunc(func() { r.waiting.Add(-1) })
	defer stopWaiting()
	return r.pool.Exec(ctx, subject.Sleep(query), func() {
		stopWaiting()
		acquired()
	})
}

func (r *recorder) sample(ctx context.Context) (samples []sample) {
	for at := time.Duration(0); at < r.script.length() && r.generator.SleepUntil(ctx, at); at += sampleEvery {
		s := sample{Counts: r.pool.Counts(), waiting: int(r.waiting.Load())}
		if r.marks != nil {
			s.breaker, _ = r.marks.CircuitBreakerState(ctx) // fails only once ctx has ended
		}
		samples = append(samples, s)
	}
	return samples
}

// direct injects the script's faults, and prints a line a phase with a dot a second.
func (r *recorder) direct(ctx context.Context, progress io.Writer) error {
	for p, during := range r.script.schedule {
		fmt.Fprintf(progress, "  %-9s %-28s ", p.name, p.explain())
		var fault sync.WaitGroup
		var err error
		if p.stops {
			fault.Go(func() { err = r.stopServer(ctx, during.from+stopsAfter, p.downFor) })
		}
		for at := during.from; at < during.to && r.generator.SleepUntil(ctx, min(at+sec, during.to)); at += sec {
			fmt.Fprint(progress, ".")
		}
		fault.Wait()
		fmt.Fprintln(progress)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (r *recorder) stopServer(ctx context.Context, at, downFor time.Duration) error {
	if !r.generator.SleepUntil(ctx, at) {
		return ctx.Err()
	}
	if err := r.throwaway.Stop(testserver.Fast); err != nil {
		return err
	}
	if !r.generator.SleepUntil(ctx, at+downFor) {
		return ctx.Err()
	}
	return r.throwaway.Start()
}

func (r recording) samplesIn(during span) []sample {
	return r.samples[min(int(during.from/sampleEvery), len(r.samples)):min(int(during.to/sampleEvery), len(r.samples))]
}
