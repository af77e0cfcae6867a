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
		"\tm.finished, m.receipt = true, receipt\n\tm.Unhold()\n\tnotify(queued, wake)", "\tm.Unhold()\n\tnotify(queued, wake)\n\tm.mu.Lock()\n\tm.finished, m.receipt = true, receipt\n\tm.mu.Unlock()")},
	{"batch: a member stays finished for its next call", "batch/reuse", in(member,
		"nil, m.wake, false", "nil, m.wake, m.finished")},
	{"batch: leaving is recorded too late", "batch/all-leave", in(member,
		"\t\tm.batch.settle()\n", "",
		"m.batch.abandoned.Store(true)", "m.batch.settle(); m.batch.abandoned.Store(true)")},
	{"batch: the first to leave cancels the batch", "batch/leave", in(member,
		"\t\tm.batch.settle()\n", "\t\tm.batch.cancel()\n")},
	{"batch: a detained member leaves", "batch/detained", in(member,
		"{ m.detainedUntil = until }", "{}")},
	{"batch: the runner does not wait for a member that it sends back", "batch/send-back", in(member,
		"\t\tplaced.Wait(nil)\n", "")},
	{"batch: a member that is sent back and cancelled keeps its runner waiting", "batch/send-back-leave", in("pool/share.go",
		"\t\tdefer c.receipt.Confirm()\n", "")},
	{"batch: a member that is sent back goes to the end of the queue", "batch/send-back", in("pool/share.go",
		"\t\tc.arrived = m.Arrived\n", "")},
	{"batch: a waiter is taken but its wait goes on", "batch/take-along", in("pool/internal/waitq/along.go",
		"\t\tw.Finish(nil)\n", "")},
}
