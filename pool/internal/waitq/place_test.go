package waitq

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Each of eight late callers would use a connection for a few of the 20 ms that a whole loan takes.
func TestLateCallersBuyOnlyTheTimeThatTheyWouldHaveTaken(t *testing.T) {
	for left, want := range map[time.Duration]int{2 * ms: 1, 5 * ms: 2, 10 * ms: 4, 15 * ms: 6} {
		q := new(queue)
		cutOff(q)
		for range 8 {
			add(q, time.Second-left, left)
		}
		other := add(q, 500*ms, never)
		for range 8 {
			add(q, 0, time.Second)
		}
		got := 0
		for w := q.Next(now, anyLow); w != other; w = q.Next(now, anyLow) {
			q.Grant(w, "", now)
			got++
		}
		if got != want {
			t.Errorf("with %v left: %d loans came before that of another class, want %d", left, got, want)
		}
	}
}

func TestACallerWhoIsServedEarlyLeavesItsTurnToItsClass(t *testing.T) {
	q := new(queue)
	cutOff(q)
	add(q, 985*ms, 15*ms)
	add(q, 800*ms, 200*ms)
	add(q, 700*ms, never)
	add(q, 600*ms, 400*ms)
	if got := serveAll(q); got != "1320" {
		t.Errorf("served %s", got)
	}
}

func TestHastyCallersDoNotRebuildThePlacesOfABacklog(t *testing.T) {
	q, at := new(queue), now
	for range 2000 {
		add(q, time.Second, never)
	}
	serve := func() {
		w := q.Next(at, anyLow)
		if w != q.Oldest() {
			t.Fatal("the backlog is not served in order")
		}
		q.Grant(w, "", at)
	}
	allocations := testing.AllocsPerRun(20, func() {
		q.Leave(join(q, Caller{Arrived: at - ms, Deadline: at}), false, at)
		serve()
		at += 10 * ms
		serve()
	})
	if allocations > 10 {
		t.Errorf("%v allocations for each hasty caller", allocations)
	}
	at += time.Second
	if serve(); q.levels[Normal].hasPlaces {
		t.Error("the places are kept for good")
	}
}

// Whatever happens, a turn finds a waiter, only waiters own places, and places do not pile up.
func TestPlacesFollowTheWaiters(t *testing.T) {
	for seed := range uint64(40) {
		dice, q := rand.New(rand.NewPCG(seed, 0)), &queue{ShareTurns: seed%2 == 0}
		var loans []Loan
		most := 0
		for at := now; at < now+2*time.Second; at += ms {
			for range dice.IntN(3) {
				deadline := []time.Duration{at + 50*ms, at + 80*ms, never}[dice.IntN(3)]
				join(q, Caller{Arrived: at, Deadline: deadline, Done: make(chan struct{})})
			}
			most = max(most, q.Len())
			for w := range q.All {
				if canceled := w.Deadline == never && at-w.Arrived > 60*ms && dice.IntN(4) == 0; canceled || at >= w.Deadline {
					q.Leave(w, canceled, at)
				}
			}
			if len(loans) > 0 && (dice.IntN(2) == 0 || at >= loans[0].deadline) {
				q.EndLoan(loans[0], at >= loans[0].deadline, at)
				loans = loans[1:]
			}
			if w := q.Next(at, anyLow); (w != nil && w.Queued()) != (q.Len() > 0) {
				t.Fatalf("seed %d: of %d waiters, the next is %v", seed, q.Len(), w)
			} else if w != nil && len(loans) < 4 {
				loan, _ := q.Grant(w, "", at)
				loans = append(loans, loan)
			}
			for _, c := range q.levels[Normal].classes {
				for k := c.places.oldest; k != nil; k = k.newer {
					if w := k.item.owner; w != nil && (w.class != c || w.place != k.item) || c.places.len > 2*most {
						t.Fatalf("seed %d: %d places for at most %d waiters, and one is of %v", seed, c.places.len, most, w)
					}
				}
			}
		}
		if q.TotalsOf(Normal).Shed == 0 {
			t.Errorf("seed %d: nobody was shed", seed)
		}
	}
}
