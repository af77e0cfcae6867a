package pipediff_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool"
)

func FuzzCrowd(f *testing.F) { fuzz(f, playInCrowd) }

func TestScriptsInACrowd(t *testing.T) { playSeeds(t, 6, playInCrowd) }

const crowdSize = 16

// Each caller has a row of its own, so its results do not depend on the schedule. All add to row -1.
var accountsSchema = fmt.Sprintf(`
create table accounts (owner int primary key, balance int check (balance >= 0), u int unique deferrable initially deferred);
insert into accounts select i, 100, i from generate_series(-1, %d) i`, crowdSize-1)

// This is not commutative, so a write that is lost, doubled or out of order shows in all that follow.
const scramble = "update accounts set balance = (balance * 3 + $2) % 500 where owner = $1 returning balance"

// An ownStep is a call that concerns one caller's row.
type ownStep func(ctx context.Context, db database, owner, n int) string

func onOwnRow(sql string) ownStep {
	return func(ctx context.Context, db database, owner, n int) string {
		return query(sql, func(int) []any { return []any{owner, n} }, 9)(ctx, db, n)
	}
}

// transfer moves n to the common row, if the balance allows. The middle statement comes while that row is locked.
func transfer(middle string) ownStep {
	return func(ctx context.Context, db database, owner, n int) string {
		var batch pgx.Batch
		batch.Queue("update accounts set balance = balance + $1 where owner = -1", n)
		batch.Queue(middle)
		batch.Queue("update accounts set balance = balance - $2 where owner = $1 returning balance", owner, n)
		results := db.SendBatch(ctx, &batch)
		var seen string
		for range batch.Len() {
			rows, err := results.Query()
			seen += explain(err) + readRows(rows, 9)
		}
		return seen + explain(results.Close())
	}
}

var ownSteps = []ownStep{
	onOwnRow(scramble),
	onOwnRow(scramble),
	onOwnRow("select balance, $2::int from accounts where owner = $1"),
	onOwnRow("update accounts set balance = balance - $2 / 4 where owner = $1"),
	onOwnRow("update accounts set balance = balance + 1, u = case when $2 < 64 then -1 else u end where owner = $1"),
	onOwnRow("update accounts set balance = balance + 1 where owner = $1 returning case when $2 < 64 then fail_at_commit() end"),
	transfer("select 1"),
	transfer("select 1"),
}

var slowOwnSteps = []ownStep{
	transfer("select dawdle(60)"),
	func(ctx context.Context, db database, owner, n int) string {
		sql := fmt.Sprintf("update accounts set balance = balance + %d where owner = %d and dawdle(60) is null", n, owner)
		return exec(sql, none)(ctx, db, n)
	},
}

var accountLocks = []string{
	"lock table accounts",
	"select from accounts where owner = -1 for update",
	"select from accounts where owner % 4 = 0 for update",
}

// playInCrowd deals the script out to callers, who all run at once on a few connections.
func playInCrowd(t *testing.T, settings byte, script []byte) pool.Stats {
	r := newRun(t, settings, 2+int(settings)/2%3)
	r.change(accountsSchema)
	var calls [crowdSize][]func()
	var locks []string
	for i := 0; i+1 < len(script); i += 2 {
		choice, n, owner := int(script[i]), int(script[i+1]), i/2%crowdSize
		s := ownSteps[choice%len(ownSteps)]
		switch {
		case choice >= 253:
			locks = append(locks, accountLocks[n%len(accountLocks)])
		case choice >= 246:
			s = slowOwnSteps[choice%len(slowOwnSteps)]
		}
		want := s(r.ctx, r.theirs, owner, n)
		calls[owner] = append(calls[owner], func() { r.compare(s(r.ctx, r.ours.Pipelined(), owner, n), want) })
	}

	var callers sync.WaitGroup
	defer callers.Wait()
	for _, own := range calls {
		callers.Go(func() {
			for _, call := range own {
				call()
			}
		})
	}
	for _, sql := range locks {
		time.Sleep(lockTime / 2)
		r.lockBriefly(sql)()
	}
	callers.Wait()
	all := query("table accounts order by owner", none, crowdSize+1)
	r.compare(all(r.ctx, r.ours, 0), all(r.ctx, r.theirs, 0))
	return r.ours.Stats()
}
