package waitq

import (
	"context"
	"testing"
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

// call queues a call of a request that has one context, with a second in all, and began so long ago.
func call(q *queue, request RequestID, began, waited time.Duration) *waiter {
	w := NewWaiter[string]()
	w.Caller = Caller{
		Sequence: uint64(q.totals.Arrivals), Arrived: now - waited, Deadline: now - began + time.Second,
		GiveUpAt: never, Done: canEnd, Request: request,
	}
	q.Add(w, now, false)
	return w
}

func overloadedQueue() *queue {
	q := &queue{Requests: new(Requests)}
	cutOff(q)
	return q
}

func newRequest() RequestID { return RequestID{mark: new(byte)} }

func TestABegunRequestGoesBeforeNewOnes(t *testing.T) {
	q, begun := overloadedQueue(), newRequest()
	q.Grant(call(q, begun, 500*ms, 500*ms), "", now)
	call(q, newRequest(), 900*ms, 900*ms)
	call(q, begun, 500*ms, 2*ms)
	call(q, newRequest(), ms, ms)
	if got := serveAll(q); got != "120" {
		t.Errorf("served %s", got)
	}
}

func TestRequestsWaitTheirTurnWhileNobodyIsLost(t *testing.T) {
	q, begun := &queue{Requests: new(Requests)}, newRequest()
	q.Grant(call(q, begun, 500*ms, 500*ms), "", now)
	call(q, newRequest(), 900*ms, 900*ms)
	call(q, begun, 500*ms, 0)
	if got := serveAll(q); got != "01" {
		t.Errorf("served %s", got)
	}
}

func TestAFullQueueTurnsAwayARequestThatHasNotBegun(t *testing.T) {
	q, begun := &queue{Requests: new(Requests), MaxWaiters: 2}, newRequest()
	q.Grant(call(q, begun, 500*ms, 500*ms), "", now)
	call(q, newRequest(), 3*ms, 3*ms)
	newest := call(q, newRequest(), 2*ms, 2*ms)
	call(q, begun, 500*ms, 0)
	if got := q.Overflow(0); got != newest {
		t.Errorf("waiter %d is turned away, want %d", got.Sequence, newest.Sequence)
	}
}

func TestCallsSideBySideBeginTogether(t *testing.T) {
	q, fannedOut := overloadedQueue(), newRequest()
	call(q, newRequest(), 900*ms, 900*ms)
	call(q, fannedOut, 3*ms, 3*ms)
	call(q, newRequest(), 2*ms, 2*ms)
	call(q, fannedOut, 3*ms, ms)
	if got := serveAll(q); got != "3120" || len(q.siblings) != 0 {
		t.Errorf("served %s, and %d requests are still linked", got, len(q.siblings))
	}
}

func TestCallersWhoShareADeadlineByChanceAreNotOneRequest(t *testing.T) {
	q := overloadedQueue()
	stranger := func() *waiter {
		w := NewWaiter[string]()
		w.Caller = Caller{Ctx: context.Background(), Arrived: now, Deadline: now + time.Second, GiveUpAt: never, Done: make(chan struct{})}
		w.Request = RequestOf(&w.Caller)
		q.Add(w, now, false)
		return w
	}
	first, queuedBefore := stranger(), stranger()
	q.Grant(first, "", now)
	if queuedAfter := stranger(); queuedBefore.request != nil || queuedAfter.request != nil {
		t.Errorf("they joined the requests %v and %v", queuedBefore.request, queuedAfter.request)
	}
}

func TestRequestsAreForgottenOnceNoneHasWaitedForAWhile(t *testing.T) {
	var rs Requests
	first := &Caller{Request: RequestID{deadline: now}}
	rs.begin(first, patience{})
	for i, want := range []int{1, 0} {
		rs.forgetIfUnused(now + time.Duration(i+1)*forgetAfter)
		if len(rs.recent) != want {
			t.Errorf("look %d left %d requests, want %d", i, len(rs.recent), want)
		}
	}
}

func TestAWorkersContextStopsBeingARequest(t *testing.T) {
	q, worker := overloadedQueue(), newRequest()
	for calls := range mostCalls + 1 {
		w := call(q, worker, 0, 0)
		if loops := w.class.loops; loops != (calls == mostCalls) {
			t.Fatalf("after %d calls it is taken for a worker's: %v", calls, loops)
		}
		q.Grant(w, "", now)
	}
}

func TestOnlySoManyRequestsAreRemembered(t *testing.T) {
	var all Requests
	idle, active := newRequest(), newRequest()
	all.begin(&Caller{Request: idle}, patience{})
	all.begin(&Caller{Request: active}, patience{})
	for i := range 5 * requestsKept {
		all.begin(&Caller{Request: newRequest()}, patience{})
		if i%(requestsKept/2) == 0 && all.find(active) == nil {
			t.Fatalf("a request that still makes calls is forgotten after %d others", i)
		}
	}
	if kept := len(all.recent) + len(all.older); kept > 2*requestsKept || all.find(idle) != nil {
		t.Errorf("%d requests are kept, and the first is %v", kept, all.find(idle))
	}
}

func TestWhichContextsAreOneRequest(t *testing.T) {
	type key struct{}
	clk, deadline := clock.New(), time.Now().Add(time.Hour)
	requestOf := func(ctx context.Context) RequestID {
		return RequestOf(&Caller{Ctx: ctx, Done: ctx.Done(), Deadline: clk.Deadline(ctx)})
	}
	withTimeout := func(parent context.Context) context.Context {
		deadline = deadline.Add(-time.Second)
		ctx, stop := context.WithDeadline(parent, deadline)
		t.Cleanup(stop)
		return ctx
	}
	withCancel := func(parent context.Context) context.Context {
		ctx, stop := context.WithCancel(parent)
		t.Cleanup(stop)
		return ctx
	}
	plain, background := withTimeout(context.Background()), context.Background()
	marked := WithRequest(background)
	for name, c := range map[string]struct {
		a, b context.Context
		want bool
	}{
		"one context":                {plain, plain, true},
		"derived by a value":         {plain, context.WithValue(plain, key{}, 1), true},
		"an inherited deadline":      {plain, withCancel(plain), true},
		"one that is only cancelled": {t.Context(), context.WithValue(t.Context(), key{}, 1), true},
		"and its children":           {withCancel(t.Context()), withCancel(t.Context()), false},
		"a timeout for each call":    {withTimeout(plain), withTimeout(plain), false},
		"the same under WithRequest": {withTimeout(marked), withTimeout(marked), true},
		"two of a worker's requests": {WithRequest(plain), WithRequest(plain), false},
		"contexts that never end":    {background, background, false},
	} {
		a, b := requestOf(c.a), requestOf(c.b)
		if got := a != (RequestID{}) && a == b; got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
