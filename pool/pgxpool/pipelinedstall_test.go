package pgxpool_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
)

// In these tests a statement stalls for as long as the test runs, so a neighbour that it holds up fails.

// besideNeighbours queues a call that will stall between ten others and ten more, and lets one connection serve them
// before it frees the other. It returns once all the others have been answered.
func (p *pipe) besideNeighbours(stalls func()) (wait func()) {
	p.t.Helper()
	p.prepare(echoSQL, 0)
	var echoes []func()
	for n := range 10 {
		echoes = append(echoes, p.echo(n))
	}
	first, other := acquire(p.t, p.pool), acquire(p.t, p.pool)
	ahead, wait, behind := p.queue(echoes...), p.queue(stalls), p.queue(echoes...)
	first.Release()
	ahead()
	other.Release()
	behind()
	return wait
}

func TestPipelinedStalledStatementFailsNoNeighbour(t *testing.T) {
	for name, c := range map[string]struct {
		blocker, sql string
		isPrepared   bool
		want         string
	}{
		"a locked table":               {"lock table keys", "select count(*) from keys where n > $1", true, ""},
		"a locked table, not prepared": {"lock table keys", "select count(*) from keys where n > $1", false, ""},
		"a repeated key":               {"insert into keys values (1)", "insert into keys values ($1)", true, "23505"},
		"a deferred check":             {"insert into t values (1)", "insert into t values ($1)", true, "23505"},
		"a deferred check in a select": {"insert into t values (1)", "select book($1)", true, "23505"},
		"a handler for all errors":     {"lock table keys", "select 1 / count_or_zero($1)", true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newStrictPipe(t, "pool_max_conns=2")
			ok(t, p.db.Exec(`create table keys (n int primary key);
				create function book(int) returns int language sql as 'insert into t values ($1) returning n';
				create function count_or_zero(int) returns int language plpgsql as
					'begin return count(*) + $1 from keys; exception when others then return 0; end'`))
			if c.isPrepared {
				p.prepare(c.sql, 1)
			}
			commit := p.block(c.blocker)
			var err error
			wait := p.besideNeighbours(p.exec(t.Context(), &err, c.sql, 1))
			p.awaitBlocked(1)
			commit()
			wait()
			if c.want == "" {
				ok(t, err)
			} else {
				equal(t, "the stalled call's error", sqlState(err), c.want)
			}
		})
	}
}

func TestPipelinedLockedTableFailsNoOtherRead(t *testing.T) {
	const read = "select count(*) from t where n > $1"
	p := newStrictPipe(t, "pool_max_conns=16")
	p.prepare(read, 0)
	commit := p.block("lock table t")
	var others, stalled sync.WaitGroup
	release := hold(t, p.pool, 16)
	for n := range 1000 {
		if n%100 == 50 {
			stalled.Go(func() { ok(t, second(p.Exec(t.Context(), read, n))) })
		} else {
			others.Go(p.echo(n))
		}
	}
	eventually(t, "all wait", func() bool { return p.pool.Stats().WaitingRequests == 1000 })
	release()
	others.Wait()
	commit()
	stalled.Wait()
	equal(t, "any shared", p.pool.Stats().SharedStatements > 0, true)
}

func TestPipelinedStalledTextOverstaysOnceAndIsLogged(t *testing.T) {
	const sql = "select pg_advisory_xact_lock($1)"
	var log lockedLog
	p := newStrictPipe(t, "pool_max_conns=3", logTo(&log))
	p.SetLimit(time.Second) // Only the lock reaches this.
	p.prepare(sql, 0)
	p.prepare(echoSQL, 0)
	commit := p.block("select pg_advisory_xact_lock(4711)")
	var err [2]error
	var stalled sync.WaitGroup
	spare := acquire(t, p.pool)
	acquire(t, p.pool)
	round := func(i, key int) {
		held := acquire(t, p.pool)
		ahead := p.queue(p.echo(1))
		stalled.Go(p.queue(p.exec(t.Context(), &err[i], sql, key)))
		held.Release()
		ahead()
	}
	round(0, 4711)
	eventually(t, "it runs again", func() bool { return p.pool.Stats().LoneStatements == 1 })

	// Neither time nor a quick call of the same text ends that, while one is stalled.
	time.Sleep(1100 * ms)
	spare.Release()
	ok(t, second(p.Exec(t.Context(), sql, 1)))
	round(1, 4711)
	p.awaitBlocked(2)
	commit()
	stalled.Wait()
	ok(t, errors.Join(err[:]...))
	equal(t, "overstays", p.pool.Stats().OverstayedStatements, 1)
	equal(t, "lines with the text", log.count(sql), 1)
	equal(t, "lines with its argument", log.count("=4711"), 0)

	acquire(t, p.pool) // With one connection left, two callers can only share it or take turns.
	eventually(t, "the text shares again", func() bool {
		before, held := p.pool.Stats().SharedStatements, acquire(t, p.pool)
		wait := p.queue(p.exec(t.Context(), new(error), sql, 1), p.exec(t.Context(), new(error), sql, 2))
		held.Release()
		wait()
		return p.pool.Stats().SharedStatements > before
	})
}

func TestPipelinedAnswersALocksHolderBehindAWaiterThatHasLeft(t *testing.T) {
	p := newStrictPipe(t, "")
	p.block(lockSQL)
	ctx, leave := context.WithCancel(t.Context())
	var waiter, holder error
	release, wait := p.line(p.exec(ctx, &waiter, lockSQL), p.exec(within(t, patience), &holder, "select 1"))
	release()
	p.awaitBlocked(1)
	leave()
	wait()
	is(t, waiter, context.Canceled)
	ok(t, holder)
	p.awaitBlocked(0)
}

// The test counts the statements that a High call waits for, since their time depends on the machine.
func TestPipelinedFloodLeavesRoomForHighPriority(t *testing.T) {
	for name, text := range map[string]func() string{
		"one text":        func() string { return "select pg_sleep(0.01)" },
		"each of its own": func() string { return "select pg_sleep(0.01) -- " + rand.Text() },
	} {
		t.Run(name, func(t *testing.T) {
			p := newStrictPipe(t, "")
			ctx, stop := context.WithCancel(t.Context())
			var (
				flood    sync.WaitGroup
				answered atomic.Int32
			)
			for range 200 {
				flood.Go(func() {
					for ctx.Err() == nil {
						_, _ = p.Exec(ctx, text())
						answered.Add(1)
					}
				})
			}
			defer flood.Wait()
			defer stop()
			eventually(t, "the flood has settled", func() bool { return answered.Load() > 40 })
			waitedFor := make([]int32, 25)
			for i := range waitedFor {
				before := answered.Load()
				ok(t, second(p.Exec(pool.WithPriority(within(t, patience), pool.High), "select 1")))
				waitedFor[i] = answered.Load() - before
			}
			slices.Sort(waitedFor)
			if median := waitedFor[len(waitedFor)/2]; median > 5 {
				t.Errorf("the calls waited for %v statements", waitedFor)
			}
		})
	}
}

func TestPipelinedKeepsAShorterTimeoutOfTheUsers(t *testing.T) {
	p := newPipe(t, "")
	ok(t, p.db.Exec("create sequence runs"))
	p.warmUp()
	ok(t, exec(t.Context(), p.pool, "set statement_timeout = '1s'"))
	var err error
	p.together(p.echo(1), p.exec(t.Context(), &err, "select pg_sleep(nextval('runs') * 20)"), p.echo(2))
	equal(t, "the error", sqlState(err), "57014")
	equal(t, "runs", p.number("select last_value from runs"), 1)
	equal(t, "overstays", p.pool.Stats().OverstayedStatements, 0)
}

func TestPipelinedRunsAnOverstayAgainUnderTheUsersLongerTimeout(t *testing.T) {
	p := newStrictPipe(t, "statement_timeout=90s")
	var timeout string
	sleep := func() {
		ok(t, p.QueryRow(t.Context(), "select current_setting('statement_timeout') from pg_sleep(0.1)").Scan(&timeout))
	}
	p.together(sleep, p.echo(1))
	p.together(sleep, p.echo(1))
	equal(t, "the timeout", timeout, "90s")
}

// inAnotherLanguage replaces words of the server's errors with others of the same length.
func inAnotherLanguage() edit {
	return replacingReplies(strings.NewReplacer("canceling statement due to", "storniere Anfrage wegen   "))
}

func TestPipelinedTellsAnOverstayFromAnOperatorsCancel(t *testing.T) {
	for name, language := range map[string][]edit{"English": nil, "German": {inAnotherLanguage()}} {
		t.Run(name+", an overstay", func(t *testing.T) {
			p := newPipe(t, "", language...)
			p.SetLimit(time.Second)
			ok(t, p.db.Exec("create sequence runs"))
			var err error
			p.together(p.echo(1), p.exec(t.Context(), &err, "insert into t select 1 from pg_sleep(60 * (2 - nextval('runs')))"), p.echo(2))
			ok(t, err)
			equal(t, "rows", p.count("t"), 1)
			equal(t, "overstays", p.pool.Stats().OverstayedStatements, 1)
		})
		t.Run(name+", a cancel", func(t *testing.T) {
			p := newPipe(t, "", language...)
			p.SetLimit(2 * time.Second)
			ok(t, p.db.Exec("create sequence runs"))
			var slow, cancelled error
			// The slow statement makes the chain as old as one whose timeout has fired.
			p.together(p.exec(t.Context(), &slow, "select pg_sleep(1.5)"),
				p.exec(t.Context(), &cancelled, "select nextval('runs'), pg_sleep(0.6), pg_cancel_backend(pg_backend_pid()), pg_sleep(60)"))
			ok(t, slow)
			equal(t, "the error", sqlState(cancelled), "57014")
			equal(t, "runs", p.number("select last_value from runs"), 1)
		})
	}
}

// A server that is short of processor time words some timeouts as a user's request.
func TestPipelinedKnowsAnOverstayThatIsWordedAsACancel(t *testing.T) {
	// Such a server is also late with its reply.
	late := func(c *pgxpool.Config) {
		c.ConnConfig.OnPgError = func(*pgconn.PgConn, *pgconn.PgError) bool { time.Sleep(500 * ms); return true }
	}
	p := newPipe(t, "", late, replacingReplies(strings.NewReplacer("due to statement timeout", "due to user request\x00Dxxx")))
	p.SetLimit(time.Second)
	ok(t, p.db.Exec("create sequence runs"))
	var err error
	p.together(p.echo(1), p.exec(t.Context(), &err, "select pg_sleep(60 * (2 - nextval('runs')))"))
	ok(t, err)
	equal(t, "overstays", p.pool.Stats().OverstayedStatements, 1)
}

func TestPipelinedTextThatIsSlowButInTimeRunsAlone(t *testing.T) {
	const sleep = "select pg_sleep($1)"
	p := newPipe(t, "")
	p.SetLimit(1200 * ms) // Text is costly above a sixth of that.
	shared := func(seconds float64) int64 {
		before := p.pool.Stats().SharedStatements
		p.together(p.exec(t.Context(), new(error), sleep, seconds), p.exec(t.Context(), new(error), "select 1"))
		return p.pool.Stats().SharedStatements - before
	}
	equal(t, "shared at first", shared(0.9), 2)
	equal(t, "shared after a slow call", shared(0), 0)
	eventually(t, "quick calls share again", func() bool { return shared(0) == 2 })
}

func TestPipelinedLetsADeferredTriggerRelyOnDeferral(t *testing.T) {
	p := newPipe(t, "")
	ok(t, p.db.Exec(`create table orders (n int); create sequence runs;
		create function post() returns trigger language plpgsql as
			'begin insert into t values (1); insert into t values (1); delete from t; return null; end';
		create constraint trigger post after insert on orders initially deferred for each row execute function post()`))
	var valid, invalid error
	p.together(p.echo(1), p.exec(t.Context(), &valid, "insert into orders values (1)"))
	ok(t, valid)
	equal(t, "orders", p.count("orders"), 1)

	p.together(p.echo(1), p.exec(t.Context(), &invalid, "insert into t values (0 * nextval('runs')), (0)"))
	equal(t, "a plain violation", sqlState(invalid), "23505")
	equal(t, "its runs", p.number("select last_value from runs"), 1)
}

func TestPipelinedOverstayLeavesNoAdvisoryLock(t *testing.T) {
	p := newPipe(t, "")
	p.SetLimit(time.Second)
	ok(t, p.db.Exec(`create sequence runs;
		create function lock_once() returns bool language plpgsql as $$
		declare taken bool := exists (select from pg_locks where locktype = 'advisory' and objid = 7
			and database = (select oid from pg_database where datname = current_database()));
		begin perform pg_advisory_lock(7), pg_sleep(60 * (2 - nextval('runs'))), pg_advisory_unlock(7); return taken; end$$`))
	before := pid(t, p.pool)
	var err error
	p.together(p.echo(1), p.exec(t.Context(), &err, "select 1 / (not lock_once())::int"))
	ok(t, err)
	equal(t, "the session is kept", pid(t, p.pool) == before, false)

	before = pid(t, p.pool)
	p.together(p.echo(1), p.exec(t.Context(), &err, "select pg_sleep(60 * (4 - nextval('runs')))"))
	ok(t, err)
	equal(t, "a session without such a lock is kept", pid(t, p.pool), before)
	equal(t, "overstays", p.pool.Stats().OverstayedStatements, 2)
}

func TestPipelinedPassesNoSettingOn(t *testing.T) {
	p, ctx := newPipe(t, ""), t.Context()
	var err [3]error
	p.together(
		p.exec(ctx, &err[0], "select set_config('transaction_read_only', 'on', true), set_config('app.tenant', 'a', true)"),
		p.exec(ctx, &err[1], "insert into t select 1 where current_setting('app.tenant') = ''"),
		p.exec(ctx, &err[2], "select 1 / 0"))
	ok(t, errors.Join(err[:2]...))
	equal(t, "shared", p.pool.Stats().SharedStatements, 3)
	equal(t, "rows", p.count("t"), 1)
	var timeout string
	ok(t, p.pool.QueryRow(ctx, "show statement_timeout").Scan(&timeout))
	equal(t, "the session's timeout", timeout, "0")
}

func TestPipelinedSkippedCallHasItsAcquireTimeoutAgain(t *testing.T) {
	p := newPipe(t, "pool_acquire_timeout=3s")
	var err [2]error
	p.together(p.exec(t.Context(), &err[0], "select 1 / (count(*) - 1) from pg_sleep(3)"), p.exec(t.Context(), &err[1], "select 1"))
	equal(t, "the error", sqlState(err[0]), "22012")
	ok(t, err[1])
}

func TestPipelinedSkippedCallThatHasEndedIsSafeToRetry(t *testing.T) {
	p := newPipe(t, "")
	commit := p.block(lockSQL)
	ctx, cancel := context.WithCancel(t.Context())
	var err error
	release, wait := p.line(p.exec(t.Context(), new(error), fmt.Sprintf("select 1 / (count(x) - 1) from (%s) s (x)", lockSQL)),
		p.exec(ctx, &err, "insert into t values (1)"))
	release()
	p.awaitBlocked(1)
	cancel()
	commit()
	wait()
	is(t, err, context.Canceled)
	equal(t, "safe to retry", pgconn.SafeToRetry(err), true)
	equal(t, "rows", p.count("t"), 0)
}
