package contract

import (
	"context"
	"testing"

	"github.com/tidemark-pool/tidemark/wm"
)

// Sizes are all the settings that the suite chooses. It needs up to 8 connections.
type Sizes struct{ MaxConns, MaxCapacity, MinIdle int }

// A Watermarker is the part of a front end that is under test.
type Watermarker interface {
	wm.Steerable
	ResetPeak()
	ResumeControl()
}

// A Pool adapts a front end to the suite.
type Pool struct {
	Watermarker
	// Acquire borrows a connection. The suite calls release once.
	Acquire func(context.Context) (release func(), err error)
	// Close closes the pool. It may be called again.
	Close func()
}

// Run checks the contract, each clause on a new pool from open. The pool must not
// open or close connections of its own accord, so its controller is off or slow.
// The suite closes it.
func Run(t *testing.T, open func(*testing.T, Sizes) Pool) {
	t.Helper()
	for _, c := range clauses {
		t.Run(c.name, func(t *testing.T) {
			s := &subject{Pool: open(t, c.sizes), t: t, ctx: t.Context()}
			t.Cleanup(s.Close)
			c.check(s)
		})
	}
}

var clauses = []struct {
	name  string
	sizes Sizes
	check func(*subject)
}{
	{"CurrentFollowsLoans", Sizes{4, 4, 0}, currentFollowsLoans},
	{"CurrentCountsWaiters", Sizes{1, 1, 0}, currentCountsWaiters},
	{"AWatermarkIsACopy", Sizes{2, 2, 0}, aWatermarkIsACopy},
	{"PeakIsExactForOneGoroutine", Sizes{8, 8, 0}, peakIsExactForOneGoroutine},
	{"PeakCoversEveryField", Sizes{2, 4, 0}, peakCoversEveryField},
	{"ResetPeakStartsFromThePresent", Sizes{4, 4, 0}, resetPeakStartsFromThePresent},
	{"ResizeKeepsToItsRange", Sizes{4, 6, 2}, resizeKeepsToItsRange},
	{"ResizeNeverReachesZero", Sizes{2, 2, 0}, resizeNeverReachesZero},
	{"GrowingServesWaiters", Sizes{1, 3, 0}, growingServesWaiters},
	{"ShrinkingClosesIdleNowAndBusyOnRelease", Sizes{5, 5, 0}, shrinkingClosesIdleNowAndBusyOnRelease},
	{"ShrinkingWorksUnderAQueue", Sizes{3, 3, 0}, shrinkingWorksUnderAQueue},
	{"AnOperatorsLimitStandsUntilResumeControl", Sizes{4, 6, 0}, anOperatorsLimitStandsUntilResumeControl},
	{"DrainClosesOnlyIdleConnections", Sizes{6, 6, 0}, drainClosesOnlyIdleConnections},
	{"BreakerMovesAlongLegalEdgesOnly", Sizes{1, 1, 0}, breakerMovesAlongLegalEdgesOnly},
	{"OpenBreakerFailsCallersAndSparesLoans", Sizes{1, 1, 0}, openBreakerFailsCallersAndSparesLoans},
	{"HalfOpenBreakerAdmitsAFewProbes", Sizes{8, 8, 0}, halfOpenBreakerAdmitsAFewProbes},
	{"ADoneContextFailsEveryMethod", Sizes{2, 4, 0}, aDoneContextFailsEveryMethod},
	{"AClosedPoolFailsEveryMethod", Sizes{2, 4, 0}, aClosedPoolFailsEveryMethod},
	{"MethodsAreSafeUnderLoad", Sizes{4, 6, 0}, methodsAreSafeUnderLoad},
}
