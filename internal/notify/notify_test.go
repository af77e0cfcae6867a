package notify_test

import (
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/internal/notify"
	"github.com/tidemark-pool/tidemark/wm"
)

func dropReport(count int, _ string) wm.Event { return wm.Event{Kind: wm.EventDropped, Count: count} }

func TestAStuckListenerBlocksNobodyAndLosesTheOldestEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts []int
		dropped, unstick := 0, make(chan struct{})
		n := notify.New(slog.New(slog.DiscardHandler), dropReport, func(e wm.Event) {
			<-unstick
			if e.Kind == wm.EventDropped {
				dropped += e.Count
			} else {
				counts = append(counts, e.Count)
			}
		})
		for i := range 5000 {
			n.Emit(wm.Event{Kind: wm.EventResize, Count: i})
		}
		close(unstick)
		synctest.Wait()
		if len(counts) > 1100 || len(counts)+dropped != 5000 || !slices.IsSorted(counts) || counts[len(counts)-1] != 4999 {
			t.Errorf("%d delivered and %d reported lost", len(counts), dropped)
		}
	})
}

func TestDeliveryOutlivesAListenerThatPanicsOrExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		delivered := 0
		n := notify.New(slog.New(slog.NewTextHandler(&log, nil)), dropReport, func(wm.Event) {
			switch delivered++; delivered {
			case 1:
				panic("the listener's own bug")
			case 2:
				runtime.Goexit()
			}
		})
		for range 3 {
			n.Emit(wm.Event{Kind: wm.EventWarm})
		}
		synctest.Wait()
		if delivered != 3 || !strings.Contains(log.String(), "the listener's own bug") {
			t.Errorf("%d delivered, with the log %q", delivered, log.String())
		}
	})
}

// Short bursts make delivery stop and start while others emit; a long one overflows the backlog.
func TestEveryEventOfConcurrentEmittersIsDeliveredInOrderOrCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const emitters = 4
		var latest [emitters]int
		accounted, emitted := 0, 0
		n := notify.New(slog.New(slog.DiscardHandler), dropReport, nil, func(e wm.Event) {
			if e.Kind == wm.EventDropped {
				accounted += e.Count
				return
			}
			from := e.Count % emitters
			if e.Count < latest[from] {
				t.Errorf("event %d came after %d", e.Count, latest[from])
			}
			latest[from] = e.Count
			accounted++
		})
		for _, burst := range append(slices.Repeat([]int{1, 3}, 1000), 5000) {
			var all sync.WaitGroup
			for from := range emitters {
				all.Go(func() {
					for i := range burst {
						n.Emit(wm.Event{Kind: wm.EventWarm, Count: emitted + i*emitters + from})
					}
				})
			}
			all.Wait()
			synctest.Wait()
			if emitted += burst * emitters; accounted != emitted {
				t.Fatalf("%d of %d events were delivered or reported lost", accounted, emitted)
			}
		}
	})
}
