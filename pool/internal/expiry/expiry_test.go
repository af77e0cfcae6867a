package expiry_test

import (
	"slices"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/expiry"
)

const (
	ms    = time.Millisecond
	sec   = time.Second
	start = time.Hour
)

func TestLife(t *testing.T) {
	type actions = [3]expiry.Action
	short := [3]time.Duration{6 * sec, 8 * sec, 10 * sec}
	for name, c := range map[string]struct {
		at    [3]time.Duration // of the three steps, the last of which is the lifetime
		loans uint64           // between the first two
		lent  bool
		want  actions
	}{
		"seldom used":   {short, 2, false, actions{expiry.Keep, expiry.Keep, expiry.MarkForClose}},
		"in steady use": {short, 3, false, actions{expiry.Keep, expiry.Renew, expiry.MarkForClose}},
		"a long loan":   {short, 0, true, actions{expiry.Keep, expiry.Keep, expiry.CloseWhenFree}},
		"a long life":   {[3]time.Duration{580 * sec, 590 * sec, 600 * sec}, 3, false, actions{expiry.Keep, expiry.Renew, expiry.MarkForClose}},
	} {
		life, next := expiry.NewLife(start, c.at[2])
		var (
			at  [3]time.Duration
			got actions
		)
		for i, loans := range []uint64{100, 100 + c.loans, 200} {
			at[i] = next - start
			got[i], next = life.Step(next, loans, c.lent)
		}
		if at != c.at || got != c.want || next != clock.Never {
			t.Errorf("%s: got %v at %v, and then %v", name, got, at, next)
		}
	}
}

func TestMoreAreRenewedAtOnceWhileThereIsRoom(t *testing.T) {
	for _, c := range []struct {
		open    int
		hasRoom bool
		want    int
	}{{1, true, 1}, {3, false, 1}, {4, false, 2}, {23, false, 2}, {80, false, 10}, {80, true, 20}} {
		var r expiry.Renewals[int]
		for i := range 100 {
			r.Add(i)
		}
		got := 0
		for conn, ok := r.Next(c.open, c.hasRoom); ok && conn == got; conn, ok = r.Next(c.open, c.hasRoom) {
			r.Pop()
			r.DialBegan()
			got++
		}
		if got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestMakingWayIsARenewalUntilItStopsOnce(t *testing.T) {
	var (
		r    expiry.Renewals[int]
		life expiry.Life
	)
	r.Add(1)
	r.MakeWay(&life)
	_, during := r.Next(1, false)
	first, second := r.StopMakingWay(&life), r.StopMakingWay(&life)
	if _, after := r.Next(1, false); during || !first || second || !after {
		t.Errorf("another may start during: %v, and after: %v; the stops gave %v and %v", during, after, first, second)
	}
}

func TestUsageDatesALoanAtTheFirstLookAfterIt(t *testing.T) {
	usage := expiry.NewUsage(start, 7)
	for i, look := range []struct {
		loans uint64
		inUse bool
		want  time.Duration
	}{{7, false, sec}, {9, false, 0}, {9, false, sec}, {10, true, 0}, {10, true, 0}, {10, false, 0}, {10, false, sec}} {
		if got := usage.Look(start+time.Duration(i+1)*sec, look.loans, look.inUse); got != look.want {
			t.Errorf("look %d: got %v, want %v", i, got, look.want)
		}
	}
}

func TestTicksAreFrequentEnoughForEachSetting(t *testing.T) {
	for _, c := range []struct {
		cfg  expiry.Config
		want time.Duration
	}{
		{expiry.Config{SweepPeriod: time.Minute}, sec},
		{expiry.Config{SweepPeriod: 30 * ms}, 30 * ms},
		{expiry.Config{SweepPeriod: sec, Heartbeat: 800 * ms}, 100 * ms},
		{expiry.Config{SweepPeriod: sec, LeakThreshold: 800 * ms}, 200 * ms},
		{expiry.Config{SweepPeriod: sec, Heartbeat: ms}, ms},
		{expiry.Config{SweepPeriod: sec, MaxIdleTime: 5300 * ms}, 700 * ms},
	} {
		s := expiry.NewSchedule(c.cfg, start)
		if got := s.NextTick(start, start) - start; got != c.want {
			t.Errorf("%+v: the first tick is after %v", c.cfg, got)
		}
	}
}

func TestALookThatIsSlightlyLateIsDatedOnTheGrid(t *testing.T) {
	for late, want := range map[time.Duration]time.Duration{0: 0, 50 * ms: 0, 51 * ms: 51 * ms} {
		s := expiry.NewSchedule(expiry.Config{SweepPeriod: sec, MaxIdleTime: 400 * ms}, start)
		look := s.NextTick(start, start)
		if got := s.Tick(look, look+late, look+late); got != (expiry.Due{LookAt: look + want}) {
			t.Errorf("%v late: got %+v, dated %v late", late, got, got.LookAt-look)
		}
		if sweep := s.NextTick(look+late, look+late); sweep != look+400*ms || !s.Tick(sweep, sweep, sweep).Sweep {
			t.Errorf("%v late: no sweep 400 ms after the look", late)
		}
	}
}

func TestASuspensionCallsForARecheck(t *testing.T) {
	for name, c := range map[string]struct {
		late, wallLate time.Duration
		want           bool
	}{
		"a busy machine":     {999 * ms, 999 * ms, false},
		"a stopped process":  {sec, 0, true},
		"a sleeping machine": {0, sec, true},
	} {
		const skew = time.Minute
		s := expiry.NewSchedule(expiry.Config{SweepPeriod: 10 * ms}, start)
		s.RequestRecheck(start)
		planned := s.NextTick(start, start+skew)
		now := planned + c.late
		if got := s.Tick(planned, now, planned+skew+c.wallLate).Recheck && s.RequestRecheck(now) == now; got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestRechecksKeepApart(t *testing.T) {
	s := expiry.NewSchedule(expiry.Config{SweepPeriod: sec}, start)
	got := []clock.Instant{s.RequestRecheck(start), s.RequestRecheck(start + ms), s.NextTick(start+ms, start+ms)}
	if due := start + 250*ms; !slices.Equal(got, []clock.Instant{start, due, due}) || !s.Tick(due, due, due).Recheck {
		t.Errorf("two requests and the next tick are at %v", got)
	}
}

func TestAHeartbeatIsDueTwoTicksEarly(t *testing.T) {
	s := expiry.NewSchedule(expiry.Config{SweepPeriod: sec, Heartbeat: 8 * sec}, start)
	if s.NeedsHeartbeat(6*sec-1) || !s.NeedsHeartbeat(6*sec) {
		t.Error("a heartbeat of 8 s is not due at 6 s")
	}
}
