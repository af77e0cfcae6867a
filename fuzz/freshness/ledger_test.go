package freshness_test

import (
	"fmt"
	"slices"
	"sort"
	"sync"
	"testing"
	"time"
)

const writers = 2

// A commit is stamped when its writer has reported it, which is after it has returned. So no read is blamed unjustly.
type commit struct {
	n  int64
	at time.Time
}

// An observation is a read that has worked.
type observation struct {
	called time.Time
	maxLag time.Duration
	counts []int64 // by writer
	way    string
	port   int
}

// A ledger is the history that has yet to be judged.
type ledger struct {
	mu      sync.Mutex
	commits [writers][]commit
	reads   []observation
}

func (l *ledger) addCommit(writer int, n int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.commits[writer] = append(l.commits[writer], commit{n, time.Now()})
}

func (l *ledger) addRead(o observation) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads = append(l.reads, o)
}

// keepUpTo forgets the commits that a promotion has lost, given the counts that the new primary began with.
// Each promotion must be reported before the next write.
func (l *ledger) keepUpTo(counts []int64) (lost int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for w, all := range l.commits {
		l.commits[w] = slices.DeleteFunc(all, func(c commit) bool { return c.n > counts[w] })
		lost += len(all) - len(l.commits[w])
	}
	return lost
}

// judge describes the stale ones among the reads since its last call. No promotion may be under way.
func (l *ledger) judge() (reads int, stale []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range l.reads {
		for w, all := range l.commits {
			i := sort.Search(len(all), func(i int) bool { return all[i].n > o.counts[w] })
			if i < len(all) && o.called.Sub(all[i].at) > o.maxLag {
				stale = append(stale, fmt.Sprintf("%s with the bound %v saw %d on the port %d, though %d was committed %v before the call",
					o.way, o.maxLag, o.counts[w], o.port, all[i].n, o.called.Sub(all[i].at)))
			}
		}
	}
	reads, l.reads = len(l.reads), nil
	return reads, stale
}

func TestTheLedgerBlamesOnlyAReadThatMissesASurvivingCommitFromBeforeItsBound(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var l ledger
	l.commits[1] = []commit{{1, at(10)}, {2, at(20)}, {3, at(30)}}
	l.keepUpTo([]int64{0, 2})
	l.commits[1] = append(l.commits[1], commit{4, at(40)})
	for _, test := range []struct {
		called, maxLag, saw int64
		stale               int
	}{{21, 0, 2, 0}, {21, 0, 1, 1}, {24, 5, 1, 0}, {26, 5, 1, 1}, {31, 0, 2, 0}, {41, 0, 3, 1}, {41, 0, 4, 0}} {
		l.addRead(observation{called: at(test.called), maxLag: time.Duration(test.maxLag) * time.Second, counts: []int64{0, test.saw}})
		if _, stale := l.judge(); len(stale) != test.stale {
			t.Errorf("%+v: got %q", test, stale)
		}
	}
}
