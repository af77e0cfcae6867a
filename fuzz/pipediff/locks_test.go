package pipediff_test

import "time"

// lockTime is longer than the server lets a shared statement wait.
const lockTime = 70 * time.Millisecond

// Each of these makes other statements wait at another point: in preparing, in running, or in a deferred check.
var locks = []string{
	"lock table kv",
	"select from kv for update",
	"insert into kv values (100, 0, 0), (101, 0, 1)",
}

// lockBriefly runs sql in a transaction on our side, and soon rolls it back. So it may change no result.
func (r *run) lockBriefly(sql string) (wait func()) {
	tx, err := ourAdmin.Begin(r.ctx)
	r.must(err)
	if _, err := tx.Exec(r.ctx, sql); err != nil {
		r.Error(err)
	}
	ended := make(chan error, 1)
	time.AfterFunc(lockTime, func() { ended <- tx.Rollback(r.ctx) })
	return func() { r.must(<-ended) }
}
