package idle

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/peak"
)

// A rig is a set whose slots are named by letters, with the loans that are out.
type rig struct {
	Set[string]
	loans  map[string]Word
	alerts atomic.Int32
}

// newRig makes a slot for each letter, and releases them in that order.
func newRig(names string) *rig {
	r := &rig{loans: map[string]Word{}}
	r.Init(26, func() { r.alerts.Add(1) })
	for name := range strings.SplitSeq(names, "") {
		r.loans[name] = r.Lend(r.Occupy(func(data *string) { *data = name }))
	}
	r.release(names)
	return r
}

func (r *rig) slot(name string) *Slot[string] { return r.Slots()[name[0]-'a'] }

// take lends up to n slots as a pool would, and returns their names.
func (r *rig) take(n int) (names string) {
	for range n {
		s, loan := r.Last(), Word(0)
		if s != nil {
			loan = s.Reuse()
		}
		if loan == 0 {
			if s, loan = r.Take(); s == nil {
				break
			}
		}
		r.loans[s.Data] = loan
		names += s.Data
	}
	return names
}

func (r *rig) release(names string) {
	for name := range strings.SplitSeq(names, "") {
		s, loan := r.slot(name), r.loans[name]
		if released := s.Release(loan) || s.EndLoan(loan) && s.MakeIdle(); released && r.Last() != s {
			r.Put(s)
		}
		delete(r.loans, name)
	}
}

// shrink vacates the n oldest of the named slots, or of all, and returns their names.
func (r *rig) shrink(n int, among string) (names string) {
	var match func(*Slot[string]) bool
	if among != "" {
		match = func(s *Slot[string]) bool { return strings.Contains(among, s.Data) }
	}
	r.SeizeOldest(n, match, func(s *Slot[string]) {
		names += s.Data
		r.Vacate(s)
	})
	return names
}

// check takes a slot for the pool and gives it back, as a background ping does.
func (r *rig) check(name string) {
	if s := r.slot(name); r.Seize(s) && s.MakeIdle() {
		r.Push(s)
	}
}

func TestBorrowersTakeTheNewestAndShrinkingTheOldest(t *testing.T) {
	for name, c := range map[string]struct {
		do           func(*rig) string
		result, left string
	}{
		"take":                       {func(r *rig) string { return r.take(2) }, "ed", "cba"},
		"release":                    {func(r *rig) string { r.take(3); r.release("edc"); return "" }, "", "cdeba"},
		"shrink":                     {func(r *rig) string { return r.shrink(2, "") }, "ab", "edc"},
		"shrink all":                 {func(r *rig) string { return r.shrink(9, "") }, "abcde", ""},
		"shrink spares the lent":     {func(r *rig) string { r.take(2); return r.shrink(9, "") }, "abc", ""},
		"shrink stops at the last":   {func(r *rig) string { return r.shrink(9, "ab") }, "ab", "edc"},
		"shrink passes over":         {func(r *rig) string { return r.shrink(1, "bc") }, "b", "eadc"},
		"only the hint matches":      {func(r *rig) string { return r.shrink(9, "e") }, "e", "dcba"},
		"nothing matches":            {func(r *rig) string { return r.shrink(9, "z") }, "", "edcba"},
		"a check is no use":          {func(r *rig) string { r.check("a"); return r.shrink(1, "") }, "a", "edcb"},
		"the hinted slot goes last":  {func(r *rig) string { r.Put(r.slot("a")); return r.shrink(4, "") }, "bcde", "a"},
		"other hints are not owners": {func(r *rig) string { r.take(2); r.Shard(); r.release("d"); return r.shrink(9, "d") }, "d", "cba"},
	} {
		r := newRig("abcde")
		if result, left := c.do(r), r.take(9); result != c.result || left != c.left {
			t.Errorf("%s: got %q and then lent %q, want %q and %q", name, result, left, c.result, c.left)
		}
	}
}

func TestEachLoanEndsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		before           func(*rig, *Slot[string], Word)
		release, endLoan bool
	}{
		"unmarked":   {func(*rig, *Slot[string], Word) {}, true, false},
		"marked":     {func(_ *rig, s *Slot[string], _ Word) { s.Mark(MustClose) }, false, true},
		"released":   {func(_ *rig, s *Slot[string], loan Word) { s.Release(loan) }, false, false},
		"ended":      {func(_ *rig, s *Slot[string], loan Word) { s.EndLoan(loan) }, false, false},
		"lent again": {func(r *rig, _ *Slot[string], _ Word) { r.release("a"); r.take(1) }, false, false},
	} {
		r := newRig("a")
		s, loan := r.Take()
		r.loans["a"] = loan
		c.before(r, s, loan)
		if release, endLoan := s.Release(loan), s.EndLoan(loan); release != c.release || endLoan != c.endLoan {
			t.Errorf("%s: Release gave %v and EndLoan %v", name, release, endLoan)
		}
	}
}

func TestReuseMakesTheSameLoanAsTheSlowPath(t *testing.T) {
	for flags := range oneGeneration {
		var s State
		w := 7*oneGeneration | flags
		s.word.Store(uint64(w))
		var want Word
		if w.Owner() == Idle && w&inCounts == counted {
			want = w.loaned()
		}
		if got := s.Reuse(); got != want {
			t.Errorf("from %b: got %b, want %b", w, got, want)
		}
	}
}

func TestTheCountsAreExactForOneGoroutine(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRig("abcdef")
	var out []string
	ended, highest := int64(6), 6
	for step := range 20_000 {
		switch n := random.IntN(20); {
		case n < 9:
			if name := r.take(1); name != "" {
				out = append(out, name)
			}
			highest = max(highest, len(out))
		case n < 18 && len(out) > 0:
			i := random.IntN(len(out))
			r.release(out[i])
			out = slices.Delete(out, i, i+1)
			ended++
		case n == 18:
			r.check(string(rune('a' + random.IntN(6))))
		case n == 19:
			active, begun := r.Census()
			got := [...]int{active, int(begun), int(r.LoansEnded()), r.PeakActive.Restart(peak.User, r.Active), r.Active()}
			if want := [...]int{len(out), int(ended) + len(out), int(ended), highest, len(out)}; got != want {
				t.Fatalf("step %d: in use, begun, ended, peak and active are %v, want %v", step, got, want)
			}
			highest = len(out)
		}
	}
}

func TestBoundedLoansAreCountedUntilTheyEnd(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRig("abcdef")
	var out []string
	for step := range 20_000 {
		switch n := random.IntN(10); {
		case n < 2:
			if s, loan := r.ReuseWithin(func() int { return 4 }); s != nil {
				r.loans[s.Data], out = loan, append(out, s.Data)
			}
		case n < 5:
			if name := r.take(1); name != "" {
				if out = append(out, name); n == 2 {
					r.loans[name] = r.Bound(r.slot(name), r.loans[name])
				}
			}
		case n < 9 && len(out) > 0:
			i := random.IntN(len(out))
			r.release(out[i])
			out = slices.Delete(out, i, i+1)
		case n == 9:
			want := len(slices.DeleteFunc(slices.Clone(out), func(name string) bool { return r.loans[name]&Bounded == 0 }))
			if all, bounded := r.Loans(nil); all != len(out) || bounded != want {
				t.Fatalf("step %d: %d loans, of which %d are bounded, want %d and %d", step, all, bounded, len(out), want)
			}
		}
	}
}

func TestTheAlertComesOnceFromTheLoanThatPassesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig("abcd")
		r.AlertAbove(1)
		r.Active()
		for loans, want := range []int32{0, 1, 1} {
			r.take(1)
			if synctest.Wait(); r.alerts.Load() != want {
				t.Errorf("%d alerts after %d loans", r.alerts.Load(), loans+1)
			}
		}
	})
}

func TestOnlyRapidCollisionsShardTheHint(t *testing.T) {
	for name, c := range map[string]struct {
		gap  time.Duration
		want uint32
	}{
		"every 2 µs": {2 * time.Microsecond, sharded},
		"every 3 µs": {3 * time.Microsecond, unsharded},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig("ab")
			for range 2 * collisionsToShard {
				time.Sleep(c.gap)
				r.collisions.lastWriter.Store(1 << 20) // some other processor
				r.Put(r.slot("a"))
			}
			if got := r.sharding.Load(); got != c.want {
				t.Errorf("%s: sharding is %d, want %d", name, got, c.want)
			}
			time.Sleep(2 * shardedFor)
			if r.Put(r.slot("b")); r.sharding.Load() != unsharded || r.take(9) != "ba" {
				t.Errorf("%s: a later release did not go to the shared hint", name)
			}
		})
	}

	var alone collisions
	alone.init()
	for range 10 * collisionsToShard {
		if alone.note(3) {
			t.Fatal("one processor collided with itself")
		}
	}
}
