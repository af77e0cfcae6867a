package otelpool

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMeasurementsOfAnyLengthArriveExactly(t *testing.T) {
	want := []time.Duration{0, 1, maxBatched, maxBatched + 1, time.Hour, math.MaxInt64}
	var got []time.Duration
	b := newBatcher(func(d time.Duration) { got = append(got, d) })
	for _, d := range want {
		b.add(d)
	}
	b.flush()
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// With the SDK stopped inside a collection, a caller that took any of the batcher's locks would hang.
func TestAStalledCollectionHoldsUpNoCaller(t *testing.T) {
	var recorded atomic.Int64
	stalled, resume := make(chan struct{}), make(chan struct{})
	b := newBatcher(func(time.Duration) {
		if recorded.Add(1) == 1 {
			close(stalled)
			<-resume
		}
	})
	b.add(1)
	var collection sync.WaitGroup
	collection.Go(b.flush)
	<-stalled
	const more = 100_000 // beyond all the spare batches
	for range more {
		b.add(1)
	}
	close(resume)
	collection.Wait()
	if b.flush(); recorded.Load() != 1+more {
		t.Errorf("%d of %d were recorded", recorded.Load(), 1+more)
	}
}

// The bubble also fails the test if a goroutine is left.
func TestFullBatchesAreRecordedWithoutACollection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorded atomic.Int64
		b := newBatcher(func(time.Duration) { recorded.Add(1) })
		unfinished := int64(len(b.current) * batchSize)
		added := 20 * unfinished
		for range added {
			b.add(1)
		}
		if synctest.Wait(); recorded.Load() < added-unfinished {
			t.Errorf("%d of %d were recorded", recorded.Load(), added)
		}
	})
}

func TestAFlushRecordsAllThatWasAddedBeforeIt(t *testing.T) {
	const callers = 8
	var recorded [callers]atomic.Int64
	b := newBatcher(func(caller time.Duration) { recorded[caller].Add(1) })
	var all sync.WaitGroup
	for caller := range time.Duration(callers) {
		all.Go(func() {
			for added := int64(1); added <= 30_000; added++ {
				if b.add(caller); added%1500 != 0 {
					continue
				}
				if b.flush(); recorded[caller].Load() != added {
					t.Errorf("%d of %d were recorded", recorded[caller].Load(), added)
					return
				}
			}
		})
	}
	all.Wait()
}
