package pool

import (
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/tidemark-pool/tidemark/internal/notify"
	"github.com/tidemark-pool/tidemark/pool/internal/hangup"
	"github.com/tidemark-pool/tidemark/wm"
)

// An environment is what the pools of a Group have in common. A pool that stands alone has its own.
type environment struct {
	events  *notify.Notifier[wm.Event]
	hangups hangup.Watcher
	waiters sync.Pool // of *waitq.Waiter, so that a wait allocates nothing
}

func newEnvironment[T any](cfg Config[T]) *environment {
	dropReport := func(count int, reason string) wm.Event {
		return wm.Event{Kind: wm.EventDropped, Time: time.Now(), Reason: reason, Count: count}
	}
	return &environment{events: notify.New(cfg.Logger, dropReport, cfg.OnEvent)}
}

// A reporter sends one pool's events to its logger and to Config.OnEvent. It can be used
// with or without the pool's lock.
type reporter struct {
	name      string
	notifier  *notify.Notifier[wm.Event]
	watermark func() wm.Watermark
}

// emit fills in what all events have. It does not wait for the listener.
func (r *reporter) emit(e wm.Event) {
	e.Time, e.Pool, e.Watermark = time.Now(), r.name, r.watermark()
	r.notifier.Emit(e)
}

// guard runs a user's hook on one of the pool's goroutines, and then calls finish however the
// hook ended. A panic there would end the process with no caller to recover it, so it becomes
// an event, and the argument of finish.
func (r *reporter) guard(name string, hook func(), finish func(panicked error)) {
	returned := false
	defer func() {
		var err error
		if !returned {
			err = fmt.Errorf("pool: panic in %s: %v\n%s", name, recover(), debug.Stack())
			r.emit(wm.Event{Kind: wm.EventPanic, Reason: name + " panicked", Err: err})
		}
		finish(err)
	}()
	hook()
	returned = true
}
