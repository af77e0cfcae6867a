package freshness_test

import (
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

// Each fault comes, lasts, and is repaired, which leaves a primary and two standbys that follow it.
var faults = []struct {
	name  string
	cause func(*run)
}{
	{"paused replay on one replica", func(r *run) {
		defer r.anyReplica().pauseReplay(r.T)()
		r.hold()
	}},
	{"paused replay on both", func(r *run) {
		defer r.a.pauseReplay(r.T)()
		defer r.b.pauseReplay(r.T)()
		r.hold()
	}},
	{"replay that is just late enough for a check to wait", func(r *run) { r.delayReplay("4ms") }},
	{"replay that is later than some bounds", func(r *run) { r.delayReplay("60ms") }},
	{"synchronous_commit=off", func(r *run) {
		r.directWriters("off")
		defer r.directWriters("on")
		r.hold()
	}},
	{"a slow network", func(r *run) {
		proxy := r.proxies[pick(r.random, r.all())]
		proxy.SetLatency(time.Duration(5+r.random.IntN(20)) * ms)
		defer proxy.SetLatency(0)
		r.hold()
	}},
	{"a silent replica", func(r *run) { r.silence(r.anyReplica()) }},
	{"a silent primary", func(r *run) { r.silence(r.primary) }},
	{"recovery conflicts", (*run).causeConflicts},
	{"a replica's restart", func(r *run) {
		must(r.T, r.anyReplica().Restart(pick(r.random, []testserver.Shutdown{testserver.Fast, testserver.Immediate})))
		r.hold()
	}},
	{"the primary's restart", func(r *run) {
		must(r.T, r.primary.Restart(testserver.Fast))
		r.hold()
	}},
	{"a promotion that the other replica follows", func(r *run) {
		r.anyReplica()
		must(r.T, r.b.Detach()) // It must not get further than the one that is promoted.
		r.a.catchUp(r.T, r.primary)
		r.promote()
		must(r.T, r.b.Follow(r.primary.Postgres))
		r.primary.exec(r.T, "grant pg_read_all_stats to app") // This shows the new timeline at once.
		r.awaitReadsOn(r.b)
		r.hold()
		r.primary.exec(r.T, "revoke pg_read_all_stats from app")
		r.b.showTimeline(r.T, r.primary)
		r.rejoin(r.a)
	}},
	{"a promotion that leaves a replica on the old history", func(r *run) {
		r.anyReplica()
		must(r.T, r.a.Detach())
		r.primary.skipAhead(r.T) // So the positions of the old history pass for fresh.
		r.b.catchUp(r.T, r.primary)
		r.promote()
		r.hold()
		r.rejoin(r.a)
		r.misdirect(r.a, r.b)
		r.rejoin(r.b)
	}},
}

// anyReplica picks one, and makes that the trio's a.
func (r *run) anyReplica() *server {
	if r.random.IntN(2) == 0 {
		r.a, r.b = r.b, r.a
	}
	return r.a
}

func (r *run) delayReplay(by string) {
	for _, s := range []*server{r.a, r.b} {
		defer s.set(r.T, "recovery_min_apply_delay", by)()
	}
	r.hold()
}

func (r *run) causeConflicts() {
	conflicts := func() int { return strings.Count(r.a.Log()+r.b.Log(), "due to conflict with recovery") }
	for _, s := range []*server{r.a, r.b} {
		defer s.set(r.T, "max_standby_streaming_delay", "0")()
	}
	r.readsLinger.Store(true)
	defer r.readsLinger.Store(false)
	enough := conflicts() + 10
	r.until("recovery has cancelled reads", func() bool {
		r.primary.exec(r.T, "truncate contested")
		return conflicts() >= enough
	})
}

// silence lasts by the clock, since it holds most readers up.
func (r *run) silence(s *server) {
	proxy := r.proxies[s]
	proxy.SilenceAll()
	time.Sleep(400*ms + time.Duration(r.random.Int64N(int64(1+min(*duration, 4*time.Second)))))
	proxy.Restore()
	proxy.Cut()
}

// promote crashes the primary, and changes its place with a. The old primary stays down.
func (r *run) promote() {
	must(r.T, r.primary.Stop(testserver.Immediate))
	r.writing.Lock()
	defer r.writing.Unlock()
	must(r.T, r.a.Promote())
	r.primary, r.a = r.a, r.primary
	r.lost.Add(int64(r.ledger.keepUpTo(value[[]int64](r.T, r.primary, "select array(select n from counts order by writer)"))))
	r.writeTo = r.primary.app.DSN()
}

func (r *run) rejoin(s *server) { must(r.T, s.Rejoin(r.primary.Postgres)) }

// misdirect has the name of one replica lead the reads to another, while the polls stay with the first.
func (r *run) misdirect(from, to *server) {
	r.awaitReadsOn(from)
	proxy := r.proxies[from]
	proxy.SetTarget(to.Addr())
	for _, c := range r.clusters {
		resetReads(c)
	}
	r.hold()
	proxy.SetTarget(from.Addr())
	proxy.Cut()
}
