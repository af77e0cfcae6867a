package compare

import (
	"fmt"
	"time"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
)

const (
	ms      = time.Millisecond
	second  = time.Second
	forever = 1000 * time.Hour
)

// These are the kinds of fault. Each needs its time from during.
var (
	killed   = Fault{Name: "sessions are killed", Strike: (*fakepg.Server).KillOpen}
	silenced = Fault{Name: "open sessions go silent", Strike: (*fakepg.Server).SilenceOpen}
	demoted  = Fault{Name: "open sessions are left on a standby", Strike: (*fakepg.Server).DemoteOpen}

	oneRefusal = Fault{Name: "one dial is refused", Strike: func(s *fakepg.Server) { s.RefuseNext(1) }}
	refusing   = Fault{Name: "dials are refused", Change: func(b *fakepg.Behaviour) { b.DialErr = fakepg.ErrRefused }}
	outage     = Fault{Name: "the server is down", Strike: killed.Strike, Change: refusing.Change}
	hungDials  = Fault{Name: "dials hang", Change: func(b *fakepg.Behaviour) { b.DialTime = forever }}
	dark       = Fault{Name: "the host goes dark", Strike: silenced.Strike, Change: func(b *fakepg.Behaviour) { b.Dark = true }}

	locked   = Fault{Name: "a lock is held", Change: func(b *fakepg.Behaviour) { b.Locked = true }}
	paused   = Fault{Name: "the server pauses", Change: func(b *fakepg.Behaviour) { b.Paused = true }}
	readOnly = Fault{Name: "the server is read-only", Change: func(b *fakepg.Behaviour) { b.ReadOnly = true }}

	droppedCancels    = Fault{Name: "cancel requests are dropped", Change: func(b *fakepg.Behaviour) { b.DropCancels = true }}
	unansweredCancels = Fault{Name: "cancel requests go unanswered", Change: func(b *fakepg.Behaviour) { b.DeafToCancels = true }}
)

func slowDials(by time.Duration) Fault {
	return Fault{Name: fmt.Sprint("dials take ", short(by), " more"), Change: func(b *fakepg.Behaviour) { b.DialTime += by }}
}

func flakyDials(share float64) Fault {
	return Fault{Name: fmt.Sprintf("%.0f%% of dials are refused", 100*share), Change: func(b *fakepg.Behaviour) { b.RefuseShare = share }}
}

func roundTrip(d time.Duration) Fault {
	return Fault{Name: fmt.Sprint("the round trip is ", short(d)), Change: func(b *fakepg.Behaviour) { b.RoundTrip = d }}
}

func full(sessions int) Fault {
	return Fault{Name: fmt.Sprint("the server takes ", sessions, " sessions"), Change: func(b *fakepg.Behaviour) { b.MaxSessions = sessions }}
}

func (f Fault) during(at, lasts time.Duration) Fault {
	f.At, f.Lasts = at, lasts
	return f
}

// behaviourAt is the first host's, with the faults that are in force at a time.
func (w *Workload) behaviourAt(now time.Duration, healthy fakepg.Behaviour) fakepg.Behaviour {
	for _, f := range w.Faults {
		if f.Change != nil && f.At <= now && now < f.At+f.Lasts {
			f.Change(&healthy)
		}
	}
	return healthy
}
