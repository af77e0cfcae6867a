package compare_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/bench/compare"
	"github.com/tidemark-pool/tidemark/internal/fakepg"
)

// These test the judge. verdict_test.go has it judge Tidemark.

const ms = time.Millisecond

func kinds(findings []compare.Finding) (all []string) {
	for _, f := range findings {
		all = append(all, f.Kind)
	}
	return slices.Compact(all)
}

func TestOldPoolsPassAgainstThemselves(t *testing.T) {
	for seed := range uint64(20) {
		w := compare.Random(seed)
		trial := compare.Try(t, &w, compare.Old, compare.Old)
		if len(trial.Verdict.Worse) > 0 {
			t.Errorf("seed %d: %v\n%v\n%s", seed, trial.Verdict.Worse, w, trial.Details())
		}
	}
}

// A spoiled pool is the old one with another Exec.
type spoiled struct {
	compare.Pool
	exec func(ctx context.Context, old compare.Pool, statement string) error
}

func (p spoiled) Exec(ctx context.Context, statement string) error {
	return p.exec(ctx, p.Pool, statement)
}

func spoil(exec func(context.Context, compare.Pool, string) error) compare.Opener {
	return func(s compare.Settings, server *pgx.ConnConfig) (compare.Pool, error) {
		old, err := compare.Old(s, server)
		return spoiled{old, exec}, err
	}
}

func TestBadPoolsAreCaught(t *testing.T) {
	var deadlines atomic.Int32
	for kind, bad := range map[string]compare.Opener{
		// It fails 4% of all requests, which only a judge of each class can see.
		compare.KindFailures: spoil(func(ctx context.Context, old compare.Pool, statement string) error {
			if _, has := ctx.Deadline(); has && deadlines.Add(1)%4 == 0 {
				return errors.New("shed")
			}
			return old.Exec(ctx, statement)
		}),
		compare.KindLatency: spoil(func(ctx context.Context, old compare.Pool, statement string) error {
			if _, has := ctx.Deadline(); has {
				time.Sleep(50 * ms)
			}
			return old.Exec(ctx, statement)
		}),
		compare.KindDials: func(s compare.Settings, server *pgx.ConnConfig) (compare.Pool, error) {
			return spoil(func(ctx context.Context, _ compare.Pool, statement string) error {
				conn, err := pgx.ConnectConfig(ctx, server)
				if err == nil {
					defer conn.Close(ctx)
					_, err = conn.Exec(ctx, statement)
				}
				return err
			})(s, server)
		},
		compare.KindBackends: func(s compare.Settings, server *pgx.ConnConfig) (compare.Pool, error) {
			for range 2 * s.Size {
				if _, err := pgx.ConnectConfig(context.Background(), server); err != nil {
					return nil, err
				}
			}
			return compare.Old(s, server)
		},
		compare.KindBroken: spoil(func(context.Context, compare.Pool, string) error { select {} }),
	} {
		for _, sql := range []bool{false, true} {
			w := compare.Workload{
				Pool: compare.Settings{SQL: sql, Size: 8}, Server: fakepg.Behaviour{RoundTrip: ms}, Duration: 5 * time.Second,
				Classes: []compare.Class{
					{Name: "batch", Arrivals: []compare.Arrivals{{To: 5 * time.Second, Calls: 500}}, Hold: 20 * ms},
					{Name: "api", Arrivals: []compare.Arrivals{{To: 5 * time.Second, Calls: 100}}, Hold: 5 * ms, Limit: compare.Deadline, Allowance: time.Second},
				},
			}
			if got := compare.Try(t, &w, compare.Old, bad).Verdict.Worse; !slices.Equal(kinds(got), []string{kind}) {
				t.Errorf("%v: got %v, want only %s", w.Pool, got, kind)
			}
			if kind != compare.KindBroken {
				if got := compare.Try(t, &w, bad, compare.Old).Verdict; len(got.Worse) > 0 || !slices.Equal(kinds(got.Better), []string{kind}) {
					t.Errorf("%v, with the roles swapped: got %+v, want it better in %s", w.Pool, got, kind)
				}
			}
		}
	}
}

// result has 1,000 requests, of which so many end badly. The others take the same time.
func result(bad int, outcome compare.Outcome, took time.Duration, dials int) *compare.Result {
	calls := make([]compare.Call, 1000)
	for i := range calls {
		if calls[i].Took = took; i < bad {
			calls[i].Outcome = outcome
		}
	}
	return &compare.Result{Calls: [][]compare.Call{calls}, Dials: dials}
}

func failing(bad int) *compare.Result { return result(bad, compare.Failed, 100*ms, 10) }

func halfDone(r *compare.Result) *compare.Result {
	for i := range r.Calls[0] {
		r.Calls[0][i].Done = 1
	}
	return r
}

func TestMargins(t *testing.T) {
	const failed, timedOut = compare.Failed, compare.AcquireTimedOut
	usual, slow := failing(100), result(0, failed, 6*time.Second, 10)
	busy := result(0, failed, 6*time.Second, 10) // It keeps callers waiting, but serves one every 6 ms.
	for i := range busy.Calls[0] {
		busy.Calls[0][i].Began = time.Duration(i)*6*ms - 6*time.Second
	}
	looping := failing(100) // Its workers fail sooner and so more often, but are served as often.
	looping.Calls[0] = append(looping.Calls[0], failing(1000).Calls[0]...)
	type runs = []*compare.Result
	for name, c := range map[string]struct {
		old  *compare.Result
		next runs
		want []string
	}{
		"within every margin":            {usual, runs{result(149, failed, 169*ms, 80)}, nil},
		"beyond every margin":            {usual, runs{result(151, failed, 171*ms, 81)}, []string{"failures", "latency", "dials"}},
		"a loss that may be luck":        {usual, runs{failing(100), failing(400), failing(120)}, nil},
		"a steady loss":                  {usual, runs{failing(150), failing(170), failing(160)}, []string{"failures"}},
		"a loss where most fail anyway":  {failing(800), runs{failing(900)}, []string{"failures"}},
		"a closed loop that fails more":  {usual, runs{looping}, nil},
		"more fail half done":            {usual, runs{halfDone(failing(100))}, []string{"half done"}},
		"and still more are served":      {failing(900), runs{halfDone(failing(100))}, nil},
		"slower, but serves more":        {usual, runs{result(80, failed, time.Second, 900)}, nil},
		"slower, and serves hardly more": {usual, runs{result(99, failed, time.Second, 10)}, []string{"latency"}},
		"slower for a handful":           {failing(951), runs{result(951, failed, time.Second, 10)}, nil},
		"a timeout that was asked for":   {slow, runs{result(900, timedOut, time.Second, 10)}, nil},
		"a timeout by starvation":        {usual, runs{result(900, timedOut, 100*ms, 10)}, []string{"failures"}},
		"a refusal in a standstill":      {slow, runs{result(900, compare.Refused, 5*time.Second, 10)}, nil},
		"a refusal by a busy pool":       {busy, runs{result(900, compare.Refused, 5*time.Second, 10)}, []string{"failures"}},
		"a refusal that comes too soon":  {slow, runs{result(900, compare.Refused, time.Second, 10)}, []string{"failures"}},
	} {
		w := compare.Workload{Pool: compare.Settings{Size: 10, Preset: true}, Classes: make([]compare.Class, 1)}
		var pairs []compare.Pair
		for _, next := range c.next {
			pairs = append(pairs, compare.Pair{Old: c.old, New: next})
		}
		if got := compare.Judge(&w, pairs).Worse; !slices.Equal(kinds(got), c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestALossIsATradeOnlyIfClearlyMoreAreServedInAll(t *testing.T) {
	both := func(first, second int) *compare.Result {
		return &compare.Result{Calls: slices.Concat(failing(first).Calls, failing(second).Calls)}
	}
	w := compare.Workload{Pool: compare.Settings{Size: 10}, Classes: make([]compare.Class, 2)}
	for secondFails, isTrade := range map[int]bool{770: false, 740: true} {
		got := compare.Judge(&w, []compare.Pair{{Old: both(0, 900), New: both(100, secondFails)}})
		if len(got.Worse)+len(got.Traded) != 1 || (len(got.Traded) == 1) != isTrade {
			t.Errorf("one class loses 100 and the other gains %d: got %+v", 900-secondFails, got)
		}
	}
}

// A fixed workload that the old pool sails through by mistake would prove nothing.
func TestFixedWorkloadsStageTheirFaults(t *testing.T) {
	for name, want := range map[string]struct {
		failed       int
		missesTarget bool
	}{
		"dials/one-refused":             {1, false},
		"dials/supavisor-full":          {45, true},
		"pings/round-trip-rises":        {0, false},
		"pings/pgbouncer-pauses":        {0, false},
		"failover/dark-host":            {0, false},
		"failover/dark-host-remembered": {0, true},
		"failover/serializable":         {200, true},
		"failover/tls-only":             {15, true},
	} {
		w, err := compare.Find(name)
		if err != nil {
			t.Fatal(err)
		}
		trial := compare.Try(t, &w, compare.Old, compare.Old)
		failed := slices.DeleteFunc(trial.First.New.Calls[0], func(c compare.Call) bool { return c.Outcome == compare.Served })
		if missed := slices.Contains(kinds(trial.Verdict.Worse), compare.KindTarget); len(failed) != want.failed || missed != want.missesTarget {
			t.Errorf("%s: %d calls fail and the findings are %v, want %+v", name, len(failed), trial.Verdict.Worse, want)
		}
	}
}
