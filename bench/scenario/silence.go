package scenario

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

// This file has the scenarios in which the network drops connections without a word.

type silent struct {
	conns           int
	rate            float64
	lasts, deadline time.Duration
}

var silentVariants = variants{
	Base:  silent{conns: 16, rate: 200, lasts: 10 * sec, deadline: 500 * ms},
	Small: silent{conns: 4, rate: 20, lasts: 6 * sec, deadline: sec},
	Large: silent{conns: 48, rate: 600, lasts: 5 * sec, deadline: 300 * ms},
	Brief: silent{conns: 4, rate: 20, lasts: 3 * sec, deadline: sec},
}

func (s silent) String() string {
	return fmt.Sprintf("Open connections go silent, new ones work; %.0f/s for %v, %v deadlines", s.rate, s.lasts, s.deadline)
}
func (s silent) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

// Nothing shows until the first deadline has passed, so that is the unit of the targets.
func (s silent) lines() []Line {
	return []Line{
		atMost(Failed, s.rate*s.deadline.Seconds()),
		atMost(LastFailure, inMillis(3*s.deadline)),
		atMost(FirstSuccess, inMillis(2*s.deadline)),
	}
}

func (s silent) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	r.network.SilenceOpen()
	results := r.play(load.Start(s.deadline), load.Even(load.Steady(s.rate, s.lasts)), quickQuery)
	r.figures[Failed] = size(results.Failed())
	r.figures[LastFailure] = inMillis(results.Failed().Max(load.Result.End))
	r.figures[FirstSuccess] = firstSuccess(results, 0)
	return nil
}

type silentIdle struct {
	conns          int
	idle, deadline time.Duration
}

var silentIdleVariants = variants{
	Base:  silentIdle{conns: 16, idle: 1200 * ms, deadline: 5 * sec},
	Small: silentIdle{conns: 2, idle: 3 * sec, deadline: 2 * sec},
	Large: silentIdle{conns: 64, idle: 1500 * ms, deadline: 10 * sec},
	Brief: silentIdle{conns: 4, idle: 1100 * ms, deadline: 4 * sec},
}

func (s silentIdle) String() string {
	return fmt.Sprintf("Connections go silent while idle for %v; one caller with a %v deadline", s.idle, s.deadline)
}
func (s silentIdle) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (s silentIdle) lines() []Line {
	return []Line{atMost(Failed, 0), atMost(FirstSuccess, inMillis(s.deadline/2))}
}

func (s silentIdle) run(r *rig) error {
	if err := r.warm(s.conns); err != nil {
		return err
	}
	r.network.SilenceOpen()
	r.pause(s.idle)
	results := r.play(load.Start(s.deadline), load.Burst(1), quickQuery)
	r.figures[Failed], r.figures[FirstSuccess] = size(results.Failed()), firstSuccess(results, 0)
	return nil
}
