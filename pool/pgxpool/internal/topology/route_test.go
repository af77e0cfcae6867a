package topology

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var bounds = []time.Duration{0, time.Second}

func TestHealthyReplicasShareAllReadsEvenly(t *testing.T) {
	for _, maxLag := range bounds {
		for _, tick := range []time.Duration{roundTrip / 10, 10 * roundTrip} { // Reads overlap, or do not.
			inBubble(t, fmt.Sprint(maxLag, tick), func(t *testing.T) {
				a, b := replica("a"), replica("b").with(func(s *state) { s.lag = 300 * time.Microsecond })
				c := start(t, a, primary("p"), b)
				time.Sleep(2 * time.Second)
				got := c.offer(maxLag, tick, 400*tick)()
				if got.ran[a]+got.ran[b] != got.all || math.Abs(got.share(a)-0.5) > 0.1 {
					t.Errorf("the replicas ran %d and %d of %d reads", got.ran[a], got.ran[b], got.all)
				}
				if host := c.Hosts()[0]; host.Reads != int64(got.ran[a]) || host.Share != got.share(a) {
					t.Errorf("got %+v, want %d reads of %d", host, got.ran[a], got.all)
				}
			})
		}
	}
}

func TestTwoStatementsInTurnEachUseBothReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := replica("a")
		c := start(t, primary("p"), a, replica("b"))
		var onA [2]int
		for i := range 200 {
			if f, _ := c.read(time.Second); f == a {
				onA[i%2]++
			}
		}
		if min(onA[0], onA[1]) < 40 || max(onA[0], onA[1]) > 60 {
			t.Errorf("one replica ran %v of 100 reads of each", onA)
		}
	})
}

func TestAReadTakesOneRoundTripOrWithABoundOfZeroAtMostThree(t *testing.T) {
	for maxLag, most := range map[time.Duration]time.Duration{0: 3 * roundTrip, time.Second: roundTrip} {
		inBubble(t, maxLag.String(), func(t *testing.T) {
			c := start(t, primary("p"), replica("a"))
			time.Sleep(1500 * ms)
			var readers sync.WaitGroup
			for i := range 4 {
				readers.Go(func() {
					for range 50 {
						time.Sleep(time.Duration(i+1) * 7300 * time.Microsecond)
						began := time.Now()
						if _, err := c.read(maxLag); err != nil || time.Since(began) > most {
							t.Errorf("a read took %v, with the error %v", time.Since(began), err)
						}
					}
				})
			}
			readers.Wait()
		})
	}
}

func TestAThousandReadersCostThePrimaryOnePollForEachRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a := primary("p"), replica("a")
		c := start(t, p, a)
		c.wantReadOn(0, a)
		before, began := p.polls.Load(), time.Now()
		var readers sync.WaitGroup
		for i := range 1000 {
			readers.Go(func() {
				time.Sleep(time.Duration(i) * time.Microsecond)
				for range 3 {
					if f, err := c.read(0); f != a || err != nil {
						t.Errorf("a read ran on %+v, with the error %v", f, err)
					}
				}
			})
		}
		readers.Wait()
		if polls, most := p.polls.Load()-before, int64(time.Since(began)/roundTrip); polls > most {
			t.Errorf("%d polls in %d round trips", polls, most)
		}
	})
}

func TestATroubledReplicaLosesItsShareWithinASecondAndRegainsItWithinFive(t *testing.T) {
	const tick = 20 * ms
	for name, fault := range map[string]func(*state){"slow": goSlow, "stopped": freeze, "silent": goSilent, "down": goDown} {
		for _, maxLag := range bounds {
			inBubble(t, fmt.Sprint(name, " ", maxLag), func(t *testing.T) {
				p, good, bad := primary("p"), replica("a"), replica("b")
				c := start(t, p, bad, good)
				c.offer(maxLag, tick, time.Second)()

				bad.set(fault)
				first, later := c.offer(maxLag, tick, time.Second), c.offer(maxLag, tick, 3*time.Second)
				if got := later(); got.share(bad) >= 0.05 || got.share(p) > 0 || len(got.failed) > 0 {
					t.Errorf("it has the share %v, the primary %v, and reads failed on %v", got.share(bad), got.share(p), got.failed)
				}
				for f, n := range first().failed {
					if f != bad || name != "silent" {
						t.Errorf("%d reads failed on %+v", n, f)
					}
				}

				bad.set(heal)
				c.offer(maxLag, tick, 4*time.Second)()
				if got := c.offer(maxLag, tick, time.Second)().share(bad); got < 0.4 {
					t.Errorf("its share is back at only %v", got)
				}
			})
		}
	}
}

func TestASilentReplicaIsSuspendedAndThenLosesItsConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := replica("a")
		c := start(t, primary("p"), a)
		time.Sleep(time.Second / 2)
		c.wantReadOn(0, a)
		a.set(goSilent)
		defer c.offer(0, ms, ms)()
		time.Sleep(500 * ms)
		wantError(t, a.get().suspended, nil, "stopped answering")
		time.Sleep(pollTimeout)
		wantError(t, c.Hosts()[1].Err, nil, "not answered within 2s")
		if a.resets.Load() != 1 {
			t.Errorf("%d resets", a.resets.Load())
		}
	})
}

func TestAReplicaThatStopsReplayingGivesUpItsQueueOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := replica("b")
		c := start(t, primary("a"), stopped, replica("c"))
		c.offer(0, 10*ms, time.Second)()
		stopped.set(freeze)
		c.offer(0, 10*ms, 3*time.Second)()
		if s := stopped.get(); s.suspensions != 1 || s.suspended != nil {
			t.Errorf("it was suspended %d times, and is now for %v", s.suspensions, s.suspended)
		}
	})
}

func TestAReplicaThatLagsServesOnlyTheBoundsThatAllowIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, a := primary("p"), replica("a").with(func(s *state) { s.lag = 400 * ms })
		c := start(t, p, a)
		c.offer(0, 10*ms, 2*time.Second)()
		began := time.Now()
		c.wantReadOn(0, p)
		c.wantReadOn(100*ms, p)
		c.wantReadOn(time.Second, a)
		if took := time.Since(began); took != 3*roundTrip {
			t.Errorf("three reads took %v", took)
		}
		if lag := c.Hosts()[1].Lag; lag < 300*ms || lag > 400*ms {
			t.Errorf("the lag is %v", lag)
		}
	})
}

func TestAReadWaitsForTwoReplicasAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, replicas := primary("p"), []*fake{replica("a"), replica("b"), replica("c"), replica("d")}
		c := start(t, append(slices.Clone(replicas), p)...)
		time.Sleep(100 * ms)
		for _, f := range replicas {
			f.set(freeze)
		}
		time.Sleep(ms)
		began := time.Now()
		c.wantReadOn(0, p)
		if took := time.Since(began); took > 2*leastPatience+5*roundTrip {
			t.Errorf("the read took %v", took)
		}
	})
}

func TestAClusterAtRestPollsEachHostOnceASecond(t *testing.T) {
	for name, fakes := range map[string][]*fake{
		"healthy":       {primary("p"), replica("a")},
		"in trouble":    {primary("p"), replica("a").with(goDown), replica("b").with(goSilent), replica("c").with(func(s *state) { s.lag = time.Hour })},
		"no primary":    {replica("a"), replica("b")},
		"two primaries": {primary("p"), primary("q")},
	} {
		inBubble(t, name, func(t *testing.T) {
			c := start(t, fakes...)
			c.offer(0, 10*ms, 100*ms)()
			time.Sleep(time.Second)
			for _, f := range fakes {
				f.polls.Store(0)
			}
			time.Sleep(time.Minute)
			for _, f := range fakes {
				if polls := f.polls.Load(); polls > 60 || polls < 15 {
					t.Errorf("%s got %d polls in a minute", f.name, polls)
				}
			}
		})
	}
}
