package scenario_test

import (
	"fmt"
	"log"
	"log/slog"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/tidemark-pool/tidemark/bench/scenario"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

var sharedLab *scenario.Lab

func TestMain(m *testing.M) {
	var err error
	if sharedLab, err = scenario.NewLab(); err != nil {
		log.Fatal(err)
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
	if err := sharedLab.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// bounds are the least and the most that each measure may be.
type bounds map[scenario.Measure][2]float64

// Something that never happened is beyond finite.
const finite = math.MaxFloat64

func (b bounds) violations(figures scenario.Figures) (found []string) {
	for m, limits := range b {
		if value, measured := figures[m]; !measured || value < limits[0] || value > limits[1] {
			found = append(found, fmt.Sprintf("%s: %v (measured: %v), want %v to %v", m.Label, value, measured, limits[0], limits[1]))
		}
	}
	return found
}

// An expectation is of a scenario's Brief variant.
type expectation struct {
	scenario string
	ours     bounds
	// pgxpool shows that the fault bites, where it does so however busy the machine is.
	pgxpool bounds
	// inVirtualTime is for a scenario whose outcome a pause of the process would change:
	// one of some 10 ms looks to a pool like a stuck queue or a burst, and a longer one spends deadlines.
	inVirtualTime bool
	ownServer     bool
}

func named(name string) scenario.Scenario {
	all := scenario.All()
	return all[slices.IndexFunc(all, func(s scenario.Scenario) bool { return s.Name == name })]
}

func (e expectation) check(t *testing.T) {
	t.Parallel()
	s := named(e.scenario)
	lab := sharedLab
	if e.ownServer {
		var err error
		if lab, err = scenario.NewLab(); err != nil {
			t.Fatal(err)
		}
		defer lab.Close()
	}
	on := func(kind subject.Kind, want bounds) {
		t.Run(string(kind), func(t *testing.T) {
			var figures scenario.Figures
			var err error
			if e.inVirtualTime {
				figures = scenario.RunInVirtualTime(t, s, scenario.Brief, kind)
			} else if figures, err = lab.Run(t.Context(), s, scenario.Brief, kind); err != nil {
				t.Fatal(err)
			}
			t.Log(figures)
			if found := want.violations(figures); found != nil {
				t.Fatalf("%s\n%q", s.Describe(scenario.Brief), found)
			}
		})
	}
	on(subject.DropIn, e.ours)
	if s.UnderSQL {
		on(subject.SQLPool, e.ours)
	}
	if e.pgxpool != nil {
		on(subject.Pgxpool, e.pgxpool)
	}
}

func TestBackendsKilledWhileIdleFailNoRequest(t *testing.T) {
	expectation{scenario: "killed", ours: bounds{scenario.Failed: {0, 0}}}.check(t)
}

func TestARestartFailsAtMostOneRequestAConnection(t *testing.T) {
	expectation{scenario: "restart", ownServer: true, ours: bounds{scenario.Failed: {0, 4}}}.check(t)
}

func TestSilentConnectionsAreReplacedSoonAfterTheFirstDeadline(t *testing.T) {
	expectation{
		scenario: "silent", inVirtualTime: true,
		ours: bounds{scenario.Failed: {1, 30}, scenario.FirstSuccess: {0, finite}},
	}.check(t)
}

func TestACallerGetsPastIdleConnectionsThatWentSilent(t *testing.T) {
	expectation{scenario: "silent-idle", ours: bounds{scenario.Failed: {0, 0}}}.check(t)
}

func TestARefusingServerGetsFewDialsAndItsReturnEndsTheFailures(t *testing.T) {
	expectation{
		scenario: "refused", inVirtualTime: true,
		ours:    bounds{scenario.Dials: {1, 40}, scenario.FailedLater: {0, 0}, scenario.FirstSuccess: {0, finite}},
		pgxpool: bounds{scenario.Dials: {41, finite}},
	}.check(t)
}

func TestOneRefusedWriteReplacesEveryReadOnlySession(t *testing.T) {
	// One by one, 16 would fail.
	expectation{scenario: "read-only", ours: bounds{scenario.Failed: {1, 8}}, pgxpool: bounds{scenario.Failed: {20, 20}}}.check(t)
}

func TestCallersQueueAtARolesLimitUntilNoConnectionComesBack(t *testing.T) {
	expectation{
		scenario: "role-limit", inVirtualTime: true,
		ours:    bounds{scenario.Failed: {0, 0}, scenario.Dials: {3, 40}, scenario.ToldFullAfter: {1000, finite}},
		pgxpool: bounds{scenario.Failed: {1, finite}},
	}.check(t)
}

func TestOverloadLeavesTheGoodputAndTheConnections(t *testing.T) {
	expectation{
		scenario: "overload", inVirtualTime: true,
		ours:    bounds{scenario.Goodput: {60, 101}, scenario.Destroyed: {0, 12}, scenario.FailedBelow: {0, 0}},
		pgxpool: bounds{scenario.Goodput: {0, 59}},
	}.check(t)
}

func TestOverloadFinishesTheRequestsThatHaveBegun(t *testing.T) {
	expectation{
		scenario: "requests", inVirtualTime: true,
		ours:    bounds{scenario.Goodput: {90, 101}, scenario.HalfDone: {0, 5}},
		pgxpool: bounds{scenario.Goodput: {0, 20}},
	}.check(t)
}

func TestAnAPIKeepsItsTurnsBesideBatchWorkers(t *testing.T) {
	expectation{
		scenario: "beside-batch", inVirtualTime: true,
		ours: bounds{scenario.Failed: {0, 6}},
	}.check(t)
}

func TestQueriesThatTimeOutKeepTheirConnections(t *testing.T) {
	expectation{
		scenario: "timeouts", inVirtualTime: true,
		ours: bounds{scenario.TimedOut: {8, finite}, scenario.DialRate: {0, 2}, scenario.FailedHealthy: {0, 0}},
	}.check(t)
}

func TestASpikeIsServedByTheOpenConnections(t *testing.T) {
	expectation{
		scenario: "spike", inVirtualTime: true,
		ours: bounds{scenario.Failed: {0, 0}, scenario.OpenAfter: {4, 7}},
	}.check(t)
}

func TestConnectionsInUseAreReplacedBeforeCallersWaitForIt(t *testing.T) {
	expectation{
		scenario: "lifetime", inVirtualTime: true,
		ours:    bounds{scenario.Failed: {0, 0}, scenario.FoundEmpty: {0, 0}, scenario.Dials: {1, finite}},
		pgxpool: bounds{scenario.FoundEmpty: {1, finite}},
	}.check(t)
}

func TestTheControllerDialsAheadOfARamp(t *testing.T) {
	expectation{
		scenario: "ramp", inVirtualTime: true,
		ours:    bounds{scenario.Failed: {0, 0}, scenario.FoundEmpty: {0, 1}},
		pgxpool: bounds{scenario.FoundEmpty: {2, finite}},
	}.check(t)
}

func TestSpikeLifetimeAndRampMeetTheirTargetsInVirtualTime(t *testing.T) {
	for _, name := range []string{"spike", "lifetime", "ramp"} {
		t.Run(name, func(t *testing.T) {
			s := named(name)
			ours := scenario.RunInVirtualTime(t, s, scenario.Small, subject.DropIn)
			rival := scenario.RunInVirtualTime(t, s, scenario.Small, subject.Pgxpool)
			for _, line := range s.Lines(scenario.Small) {
				if target, verdict := line.Judge(ours, rival); verdict == scenario.Missed {
					t.Errorf("%s is %v, and the rival's %v; want %s", line.Label, ours[line.Measure], rival[line.Measure], target)
				}
			}
		})
	}
}

func TestTheHeartbeatSparesSparseQueriesTheirPing(t *testing.T) {
	expectation{
		scenario: "sparse", inVirtualTime: true,
		ours: bounds{scenario.Failed: {0, 0}, scenario.RoundTrips: {1, 1}},
	}.check(t)
}

func TestShutdownWakesTheWaitersAndReportsTheLeaks(t *testing.T) {
	expectation{
		scenario: "close", inVirtualTime: true,
		ours: bounds{scenario.StillAsleep: {0, 0}, scenario.Unreported: {0, 0}, scenario.ReturnedAfter: {100, finite}},
	}.check(t)
}
