package topology

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestAHistoryNeverGivesTooOldAPositionNorANeedlesslyNewOne(t *testing.T) {
	var (
		h      history
		now    = time.Unix(1e6, 0)
		random = rand.New(rand.NewPCG(1, 2))
	)
	for i := range 40_000 {
		now = now.Add(time.Duration(1+random.IntN(1000)) * time.Microsecond)
		h.add(positionAt(now), now)
		if len(h) > maxSamples {
			t.Fatalf("%d samples", len(h))
		}
		if i < 25_000 {
			continue
		}
		maxLag := time.Duration(10+random.IntN(10_000)) * ms
		got, found := h.covering(now.Add(-maxLag))
		if !found || got < positionAt(now.Add(-maxLag)) || got > positionAt(now.Add(-maxLag/2)) {
			t.Fatalf("for a bound of %v the position is %d µs old", maxLag, positionAt(now)-got)
		}
	}
	if _, found := h.covering(now.Add(1)); found {
		t.Error("a position covers a time after its poll")
	}
}

func TestAHistoryForgetsPositionsThatACrashHasLost(t *testing.T) {
	var h history
	for i, position := range []int64{10, 30, 40, 20, 20} {
		h.add(position, time.Unix(int64(i), 0))
	}
	for second, want := range []int64{10, 20, 20, 20, 20} {
		if got, _ := h.covering(time.Unix(int64(second), 0)); got != want {
			t.Errorf("the second %d needs %d, want %d", second, got, want)
		}
	}
}
