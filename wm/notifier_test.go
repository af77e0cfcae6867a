package wm_test

import (
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark-pool/tidemark/wm"
)

func TestAStuckListenerBlocksNobodyAndLosesTheOldestEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var counts []int
		dropped, unstick := 0, make(chan struct{})
		n := wm.NewNotifier(wm.Hooks{Logger: slog.New(slog.DiscardHandler), OnEvent: func(e wm.Event) {
			<-unstick
			if e.Kind == wm.EventDropped {
				dropped += e.Count
			} else {
				counts = append(counts, e.Count)
			}
		}})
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
		n := wm.NewNotifier(wm.Hooks{Logger: slog.New(slog.NewTextHandler(&log, nil)), OnEvent: func(wm.Event) {
			switch delivered++; delivered {
			case 1:
				panic("the listener's own bug")
			case 2:
				runtime.Goexit()
			}
		}})
		for range 3 {
			n.Emit(wm.Event{Kind: wm.EventWarm})
		}
		synctest.Wait()
		if delivered != 3 || !strings.Contains(log.String(), "the listener's own bug") {
			t.Errorf("%d delivered, with the log %q", delivered, log.String())
		}
	})
}

func TestOnlyTroubleIsLoggedAtTheDefaultLevel(t *testing.T) {
	loud := map[wm.EventKind]string{
		wm.EventBreaker: "WARN", wm.EventLeak: "WARN", wm.EventDropped: "WARN", wm.EventPanic: "ERROR", wm.EventError: "ERROR",
	}
	for kind := wm.EventHighMark; kind <= wm.EventDropped; kind++ {
		var log strings.Builder
		e := wm.Event{Kind: kind, Pool: "ledger", Reason: "why", State: wm.CircuitOpen, Watermark: wm.Watermark{MaxConnections: 7}}
		e.Log(slog.New(slog.NewTextHandler(&log, nil)))
		for _, part := range []string{"level=" + loud[kind], kind.String(), "pool=ledger", "reason=why", "limit=7"} {
			if strings.Contains(log.String(), part) != (loud[kind] != "") {
				t.Errorf("%v, looking for %s: %q", kind, part, log.String())
			}
		}
	}
}
