package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

// A script is the load and the faults that each pool goes through.
type script struct {
	settings subject.Settings
	// A request is these queries in turn, under one deadline.
	queries  []time.Duration
	deadline time.Duration
	phases   []phase
}

type phase struct {
	name string
	load load.Phase
	// If stops is set, the server stops a little into the phase, and starts again downFor later.
	stops   bool
	downFor time.Duration
}

const stopsAfter = 500 * ms

func poolOf(conns int) subject.Settings {
	return subject.Settings{MaxConns: conns, AcquireTimeout: 5 * sec, Watermarks: true, Breaker: true}
}

func fullScript() script {
	return script{
		settings: poolOf(16),
		queries:  []time.Duration{15 * ms, 5 * ms}, deadline: 250 * ms,
		phases: []phase{
			{name: "steady", load: load.Steady(100, 3*sec)},
			{name: "ramp", load: load.Phase{From: 100, To: 600, Lasts: 5 * sec}},
			{name: "overload", load: load.Steady(1600, 4*sec)},
			{name: "calm", load: load.Steady(250, 2*sec)},
			{name: "restart", load: load.Steady(250, 3*sec), stops: true},
			{name: "outage", load: load.Steady(250, 6*sec), stops: true, downFor: 3500 * ms},
		},
	}
}

// gentleScript stays within its 8 connections also on a server that is 50 ms away.
func gentleScript() script {
	return script{
		settings: poolOf(8),
		queries:  []time.Duration{30 * ms, 10 * ms}, deadline: 5 * sec,
		phases: []phase{
			{name: "steady", load: load.Steady(15, 4*sec)},
			{name: "ramp", load: load.Phase{From: 15, To: 45, Lasts: 6 * sec}},
			{name: "calm", load: load.Steady(15, 3*sec)},
		},
	}
}

func (s script) summary() string {
	var queries []string
	for _, query := range s.queries {
		queries = append(queries, query.String())
	}
	return fmt.Sprintf("Each pool has %d connections and gets the same %d requests in %v.\nA request makes queries of %s, and has %v in all.\nTidemark runs with%s.",
		s.settings.MaxConns, len(s.trace()), s.length(), strings.Join(queries, " and "), s.deadline, s.settings.OwnKeys())
}

func (s script) trace() load.Trace {
	var phases []load.Phase
	for _, p := range s.phases {
		phases = append(phases, p.load)
	}
	return load.Poisson(1, phases...)
}

// A span is a stretch of a run.
type span struct{ from, to time.Duration }

// schedule yields each phase with its time.
func (s script) schedule(yield func(phase, span) bool) {
	var at time.Duration
	for _, p := range s.phases {
		if !yield(p, span{at, at + p.load.Lasts}) {
			return
		}
		at += p.load.Lasts
	}
}

func (s script) length() (length time.Duration) {
	for _, during := range s.schedule {
		length = during.to
	}
	return length
}

// explain says what happens in a phase.
func (p phase) explain() string {
	text := fmt.Sprintf("%.0f/s", p.load.From)
	switch {
	case p.load.To != p.load.From:
		text = fmt.Sprintf("%.0f to %.0f/s", p.load.From, p.load.To)
	case p.downFor > 0:
		text += fmt.Sprintf(", server down for %v", p.downFor)
	case p.stops:
		text += ", fast restart"
	}
	return text
}
