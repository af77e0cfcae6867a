package pipediff_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/pool"
)

func FuzzPipelined(f *testing.F) { fuzz(f, playInOrder) }

func TestScriptsInOrder(t *testing.T) { playSeeds(t, 12, playInOrder) }

// playInOrder queues each round's callers for a single connection.
func playInOrder(t *testing.T, settings byte, script []byte) pool.Stats {
	r := newRun(t, settings, 1)
	mode := r.ours.Config().ConnConfig.DefaultQueryExecMode
	r.hasCompany = settings%4 != 0
	if settings%2 == 0 {
		r.prepareSteps()
	}
	// A script is pairs of bytes: what a caller does, and with what number.
	for ; len(script) >= 2; script = script[2:] {
		switch choice, n := int(script[0]), int(script[1]); {
		case choice < 150:
			r.addStep(steps[choice%len(steps)], n)
		case choice < 190:
			r.add(func(ctx context.Context, db database) string { return sendBatch(ctx, db, mode, choice<<8|n) })
		case choice < 193:
			r.addStep(slowSteps[n%len(slowSteps)], n/len(slowSteps))
		case choice < 205:
			r.add(func(ctx context.Context, db database) string { return transact(ctx, db, n) })
		case choice < 215:
			r.add(func(ctx context.Context, db database) string { return readShape(ctx, db, n) })
		case choice < 235:
			r.addLeaver(stage(n) % stages)
		case choice < 247:
			r.endRound()
		case choice < 250:
			wait := r.lockBriefly(locks[n%len(locks)])
			r.endRound()
			wait()
		default:
			r.endRound()
			r.change(schemaChanges[n%len(schemaChanges)])
		}
	}
	r.addStep(query("table kv order by k", none, 99), 0)
	r.endRound()
	r.audit()
	r.auditReruns()
	return r.ours.Stats()
}

// prepareSteps runs each step once, since a statement shares only where it has been prepared.
func (r *run) prepareSteps() {
	for n, s := range steps {
		r.compare(s.survive(r.ctx, r.ours.Pipelined(), n), s.survive(r.ctx, r.theirs, n))
	}
}

func (r *run) addStep(s step, n int) {
	r.add(func(ctx context.Context, db database) string { return s.survive(ctx, db, n) })
}

// add runs a call on pgx's pool, and queues it on ours.
func (r *run) add(call func(context.Context, database) string) {
	want := call(r.ctx, r.theirs)
	r.queue(func() { r.compare(call(r.ctx, r.ours.Pipelined()), want) })
	if r.hasCompany {
		r.queue(func() {
			if tag, err := r.ours.Pipelined().Exec(r.ctx, "select from generate_series(1, 77)"); tag.RowsAffected() != 77 || err != nil {
				r.Errorf("a neighbour got %q and %v", tag, err)
			}
		})
	}
}

func (r *run) addLeaver(at stage) {
	// The queue reorders a class of callers once some of them give up. Without a deadline the
	// leavers are a class of their own, so the others keep the order in which pgx ran them.
	l := newLeaver(r.Context(), len(r.leavers), at)
	r.leavers = append(r.leavers, l)
	r.queue(func() { l.call(r.T, r.ours.Pipelined()) })
}

func (r *run) queue(call func()) {
	if r.held == nil {
		var err error
		r.held, err = r.ours.Acquire(r.ctx)
		r.must(err)
	}
	r.callers.Go(call)
	for r.queued++; r.ours.Stats().WaitingRequests < r.queued && r.ctx.Err() == nil; {
		time.Sleep(20 * time.Microsecond)
	}
}

func (r *run) endRound() {
	for _, l := range r.leavers {
		l.reach(inTheQueue) // this races with the release
	}
	if r.held != nil {
		r.held.Release()
	}
	r.callers.Wait()
	r.held, r.queued = nil, 0
}

func (r *run) audit() {
	rows, _ := r.ours.Query(r.ctx, "table doubt")
	ids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	r.must(err)
	written := map[int]int{}
	for _, id := range ids {
		written[id]++
	}
	for _, l := range r.leavers {
		l.audit(r.T, written[l.id])
	}
}

func (r *run) auditReruns() {
	var reruns int64
	r.must(ourAdmin.QueryRow(r.ctx, "select nextval('reruns') - 1").Scan(&reruns))
	if reruns > 0 {
		r.Errorf("%d statements ran again after an error of their own", reruns)
	}
}
