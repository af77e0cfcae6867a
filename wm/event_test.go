package wm_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/tidemark-pool/tidemark/wm"
)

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
