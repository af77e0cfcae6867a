package scenario

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

// A Variant is one choice of a scenario's sizes and timings.
type Variant string

// The variants that every scenario has.
const (
	Base  Variant = "base" // 16 connections, in most
	Small Variant = "small"
	Large Variant = "large"
	Brief Variant = "brief" // short and light, for tests on a busy machine
)

// A Scenario is a kind of trouble.
type Scenario struct {
	Name string
	// UnderSQL says that it also runs on sqlpool and database/sql.
	UnderSQL bool
	variants variants
}

type variants map[Variant]trial

// A trial is a scenario at one size.
type trial interface {
	fmt.Stringer
	settings() subject.Settings
	// lines lists the measures that run records, and their targets.
	lines() []Line
	run(r *rig) error
}

// All returns the scenarios.
func All() []Scenario {
	return []Scenario{
		{"killed", true, killedVariants},
		{"restart", true, restartVariants},
		{"silent", true, silentVariants},
		{"silent-idle", true, silentIdleVariants},
		{"refused", true, refusedVariants},
		{"read-only", true, readOnlyVariants},
		{"role-limit", true, roleLimitVariants},
		{"overload", true, overloadVariants},
		{"requests", true, requestsVariants},
		{"beside-batch", true, besideBatchVariants},
		{"timeouts", false, timeoutsVariants},
		{"spike", false, spikeVariants},
		{"lifetime", false, lifetimeVariants},
		{"ramp", false, rampVariants},
		{"sparse", false, sparseVariants},
		{"close", true, closingVariants},
	}
}

// Describe says what a variant does, and which of Tidemark's keys it sets.
func (s Scenario) Describe(v Variant) string {
	t := s.variants[v]
	text := fmt.Sprintf("%v; pool of %d", t, t.settings().MaxConns)
	if keys := t.settings().OwnKeys(); keys != "" {
		text += ", with" + keys
	}
	return text
}

// Lines lists what a variant measures, and its targets.
func (s Scenario) Lines(v Variant) []Line { return s.variants[v].lines() }
