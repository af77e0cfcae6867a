package pgxpool_test

import (
	"context"
	"database/sql/driver"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
)

const waitsForStandby = "pg_stat_activity where wait_event = 'SyncRep'"

// A write that its caller has given up on must not overwrite the caller's next one.
func TestPipelinedWriteNeverStartsAfterItsCallerHasReturned(t *testing.T) {
	const setOne = "update v set v = 1"
	overwrite := func(p *pipe, neighbour string, isStalled func() bool, resume func()) {
		ok(t, p.db.Exec("create table v as select 0 as v"))
		ctx, giveUp := context.WithCancel(p.t.Context())
		held := acquire(p.t, p.pool)
		var err error
		ahead, writer := p.queue(p.exec(p.t.Context(), new(error), neighbour)), p.queue(p.exec(ctx, &err, setOne))
		held.Release()
		eventually(p.t, "the neighbour is stalled", isStalled)
		giveUp()
		writer()
		ok(p.t, p.db.Exec("update v set v = 2"))
		resume()
		ahead()
		p.echo(1)() // The connection has done all that it was sent.
		equal(p.t, "the value", p.number("table v"), 2)
	}
	t.Run("behind a lock", func(t *testing.T) {
		p := newStrictPipe(t, "")
		overwrite(p, lockSQL, func() bool { return p.count(blocked) == 1 }, p.block(lockSQL))
	})
	t.Run("behind a commit that waits for a standby", func(t *testing.T) {
		t.Parallel()
		server, _ := withAbsentStandby(t)
		p := pipeOn(t, server.Login, "synchronous_commit=on")
		overwrite(p, insert, func() bool { return p.count(waitsForStandby) == 1 }, func() {
			ok(t, server.Set("synchronous_standby_names", ""))
		})
	})
}

func TestPipelinedCallerLeavesAtOnceBeforeTheSend(t *testing.T) {
	p := newPipe(t, "")
	p.warmUp()
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan error)
	// The first call's encoder holds the batch up until the second has gone.
	slow := valuer(func() (driver.Value, error) {
		cancel()
		err := <-left
		is(t, err, context.Canceled)
		equal(t, "safe to retry", pgconn.SafeToRetry(err), true)
		return 1, nil
	})
	untouched := valuer(func() (driver.Value, error) { t.Error("encoded after its caller left"); return 1, nil })
	var err error
	p.together(p.exec(t.Context(), &err, echoSQL, slow), func() { left <- second(p.Exec(ctx, echoSQL, untouched)) }, p.echo(2))
	ok(t, err)
}

func TestPipelinedCallerWaitsForItsOutcomeAfterTheSend(t *testing.T) {
	for _, keep := range []string{"off", "on"} {
		t.Run("keep_on_cancel="+keep, func(t *testing.T) {
			p := newPipe(t, "pool_keep_on_cancel="+keep)
			commit := p.block(lockSQL)
			ctx, cancel := context.WithCancel(t.Context())
			var err [2]error
			release, wait := p.line(p.exec(ctx, &err[0], lockSQL), p.exec(ctx, &err[1], "insert into t values (1)"))
			release()
			p.awaitBlocked(1)
			cancel()
			time.Sleep(50 * ms) // long enough for a wrong cancel request to start
			commit()
			wait()
			ok(t, err[0])
			ok(t, err[1])
			equal(t, "rows", p.count("t"), 1)
			equal(t, "dials and cancel requests", p.dials.Load(), 1)
		})
	}
}

func TestPipelinedCallersLeaveASilentConnection(t *testing.T) {
	t.Parallel()
	proxy := faultproxy.New(t, postgres.Addr())
	db := postgres.NewDatabase(t)
	p := pipeOn(t, db.Via(proxy.Addr()), "")
	p.db = db
	p.warmUp()
	ctx, cancel := context.WithCancel(t.Context())
	var err [2]error
	release, wait := p.line(p.exec(ctx, &err[0], echoSQL, 1), p.exec(ctx, &err[1], echoSQL, 2))
	proxy.SilenceOpen()
	before := p.writes.Load()
	release()
	eventually(t, "the batch is sent", func() bool { return p.writes.Load() > before })
	cancel()
	wait()
	is(t, err[0], context.Canceled)
	is(t, err[1], context.Canceled)
	p.echo(3)()
}

// A cancel request makes the server acknowledge a commit that no standby has.
func TestPipelinedNeverReportsAnUnreplicatedCommit(t *testing.T) {
	for _, keep := range []string{"off", "on"} {
		t.Run("keep_on_cancel="+keep, func(t *testing.T) {
			t.Parallel()
			server, _ := withAbsentStandby(t)
			p := pipeOn(t, server.Login, "synchronous_commit=on application_name=piped pool_keep_on_cancel="+keep)
			p.SetLimit(500 * ms)
			cancelOnceWaiting(t, open(t, server.DSN()), "piped", func(ctx context.Context) error { return second(p.Exec(ctx, insert)) })
			awaitCommits := func(n int) {
				eventually(t, "so many commits wait", func() bool { return p.count(waitsForStandby) == n })
			}
			awaitCommits(0)

			first, leave := context.WithCancel(t.Context())
			other, leaveToo := context.WithCancel(t.Context())
			var err [2]error
			held := acquire(t, p.pool)
			waitFirst, waitOther := p.queue(p.exec(first, &err[0], insert)), p.queue(p.exec(other, &err[1], insert))
			held.Release()
			awaitCommits(1)
			leave()
			waitFirst()
			equal(t, "commits that anyone can see", p.count("ledger"), 1)
			leaveToo()
			waitOther()
			is(t, err[0], context.Canceled)
			is(t, err[1], context.Canceled)
			// The batch that nobody waits for leaves no backend behind, and its second write is refused.
			awaitCommits(0)
			p.echo(1)()
			equal(t, "commits in the end", p.count("ledger"), 2)
		})
	}
}

func TestPipelinedReportsACommitThatAnOperatorCutShort(t *testing.T) {
	t.Parallel()
	server, _ := withAbsentStandby(t)
	p := pipeOn(t, server.Login, "synchronous_commit=on")
	p.SetLimit(patience)
	var err error
	for _, calls := range [][]func(){{p.exec(t.Context(), &err, insert)}, {p.exec(t.Context(), new(error), "select 1"), p.exec(t.Context(), &err, insert)}} {
		release, wait := p.line(calls...)
		release()
		eventually(t, "the commit waits", func() bool { return p.count(waitsForStandby) == 1 })
		ok(t, server.Exec("select pg_cancel_backend(pid) from "+waitsForStandby))
		wait()
		mentions(t, err, "synchronous standby")
		equal(t, "safe to retry", pgconn.SafeToRetry(err), false)
	}
}
