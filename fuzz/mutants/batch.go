package main

const member = "pool/internal/batch/member.go"

var batchMutants = []mutant{
	{"batch: a member that has left can be held", "batch/leave", in(member,
		"if m.left {", "if false {")},
	{"batch: a hold does not keep a member from leaving", "batch/leave", in(member,
		"\t\treturn false\n\t}\n\treturn true", "\t\treturn false\n\t}\n\tm.mu.Unlock()\n\treturn true",
		"Unhold() { m.mu.Unlock() }", "Unhold() {}")},
	{"batch: a member asleep in the queue is not woken", "batch/take-along", in(member,
		"\tqueued.Notify()\n", "")},
	{"batch: a member is woken before it is finished", "batch/take-along", in(member,
		"\tm.finished = true\n\tm.Unhold()\n\tnotify(queued, wake)", "\tm.Unhold()\n\tnotify(queued, wake)\n\tm.mu.Lock()\n\tm.finished = true\n\tm.mu.Unlock()")},
	{"batch: a member stays finished for its next call", "batch/reuse", in(member,
		"nil, m.wake, false", "nil, m.wake, m.finished")},
	{"batch: leaving is recorded too late", "batch/all-leave", in(member,
		"\t\tm.batch.settle()\n", "",
		"m.batch.abandoned.Store(true)", "m.batch.settle(); m.batch.abandoned.Store(true)")},
	{"batch: the first to leave cancels the batch", "batch/leave", in(member,
		"\t\tm.batch.settle()\n", "\t\tm.batch.cancel()\n")},
	{"batch: a waiter is taken but its wait goes on", "batch/take-along", in("pool/internal/waitq/along.go",
		"\t\tw.Finish(batch.ErrTaken)\n", "")},
}
