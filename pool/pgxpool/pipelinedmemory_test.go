package pgxpool_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/faultproxy"
)

const kibibytes = "select repeat('x', 1 << 10) from generate_series(1, $1::int)"

func TestPipelinedSmallRowsHoldNoConnection(t *testing.T) {
	p := newPipe(t, "")
	var unread [3]pgx.Rows
	query := func(i int) func() {
		return func() { unread[i], _ = p.Query(t.Context(), "select generate_series(1, 3)") }
	}
	query(0)()
	p.together(query(1), query(2))
	p.echo(1)()
	for _, rows := range unread {
		got, err := pgx.CollectRows(rows, pgx.RowTo[int])
		ok(t, err)
		equal(t, "rows read late", fmt.Sprint(got), "[1 2 3]")
	}

	fresh, _ := p.Query(t.Context(), "select 9")
	defer fresh.Close()
	if closed := unread[2]; closed.Next() || closed.RawValues() != nil || closed.Scan(new(int)) == nil {
		t.Error("closed rows show a later result")
	}
}

func TestPipelinedLargeResultsAreWholeAndThenRunAlone(t *testing.T) {
	p := newPipe(t, "")
	read := func() {
		rows, _ := p.Query(t.Context(), kibibytes, 20<<10)
		n := 0
		for ; rows.Next(); n++ {
			equal(t, "a row's size", len(rows.RawValues()[0]), 1<<10)
		}
		ok(t, rows.Err())
		equal(t, "rows", n, 20<<10)
	}
	p.together(read, p.exec(t.Context(), new(error), "select 1"))
	equal(t, "shared at first", p.pool.Stats().SharedStatements, 2)
	p.together(read, read)
	equal(t, "alone afterwards", p.pool.Stats().LoneStatements, 2)
}

// Until a chain has measured the round trip, a distant server must not pass for a slow statement.
func TestPipelinedTextThatWasLargeSharesAgainFromAfar(t *testing.T) {
	t.Parallel()
	proxy := faultproxy.New(t, postgres.Addr())
	p := pipeOn(t, postgres.NewDatabase(t).Via(proxy.Addr()), "")
	proxy.SetLatency(60 * ms)
	read := func(kib int) func() {
		return func() {
			rows, _ := p.Query(t.Context(), kibibytes, kib)
			ok(t, second(pgx.CollectRows(rows, pgx.RowTo[string])))
		}
	}
	read(300)()
	eventually(t, "it shares", func() bool {
		p.together(read(1), read(1))
		return p.pool.Stats().SharedStatements > 0
	})
}

// The test is not parallel, since it measures the heap.
func TestPipelinedResultsHaveOneBoundForThePool(t *testing.T) {
	for kib, callers := range map[int]int{4 << 10: 300, 240: 1000} {
		t.Run(fmt.Sprint(kib, " KiB each"), func(t *testing.T) {
			const conns = 4
			p := pipeOn(t, postgres.NewDatabase(t), fmt.Sprint("pool_max_conns=", conns))
			p.SetLimit(time.Second) // A fast server sends as much in the product's own.
			p.prepare(kibibytes, 1) // So far the text has given small results.
			before := heap()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var readers sync.WaitGroup
			var streaming atomic.Int32
			readOn := make(chan struct{})
			release := hold(t, p.pool, conns)
			for range callers {
				readers.Go(func() {
					rows, _ := p.Query(ctx, kibibytes, kib)
					defer rows.Close()
					if rows.Conn() != nil {
						streaming.Add(1)
					}
					<-readOn
				})
			}
			eventually(t, "all wait", func() bool { return p.pool.Stats().WaitingRequests == callers })
			release()
			eventually(t, "rows that stream have every connection", func() bool { return streaming.Load() == conns })
			// Each connection may overshoot the 32 MiB by the results that were in its socket, and Go's buffers have room to spare.
			if held := (heap() - before) >> 20; held > 128 {
				t.Errorf("%d MiB are held", held)
			}
			cancel() // It spares the test the other results.
			close(readOn)
			readers.Wait()
		})
	}
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestPipelinedSharesAgainOnceResultsAreClosed(t *testing.T) {
	p := newPipe(t, "")
	var unread []pgx.Rows
	for range 163 { // The last of these passes 32 MiB.
		rows, err := p.Query(t.Context(), kibibytes, 200)
		ok(t, err)
		unread = append(unread, rows)
	}
	p.warmUp()
	equal(t, "shared past the bound", p.pool.Stats().SharedStatements, 0)
	for _, rows := range unread {
		rows.Close()
	}
	p.warmUp()
	equal(t, "shared afterwards", p.pool.Stats().SharedStatements, 2)
}

// The server would stop reading while its reply lay unread, and pgconn would then buffer all of that.
func TestPipelinedLargeArgumentsRunAlone(t *testing.T) {
	p := newPipe(t, "")
	mirror := func(size int) func() {
		argument := bytes.Repeat([]byte("x"), size)
		return func() {
			var got []byte
			if err := p.QueryRow(within(t, patience), "select $1::bytea", blob(argument)).Scan(&got); err != nil || !bytes.Equal(got, argument) {
				t.Errorf("got %d bytes and %v", len(got), err)
			}
		}
	}
	p.together(mirror(1), mirror(1))
	equal(t, "writes of four that fit in pairs", p.together(mirror(12<<10), mirror(12<<10), mirror(12<<10), mirror(12<<10)), 2)
	equal(t, "writes of three large ones", p.together(mirror(4<<20), mirror(4<<20), mirror(4<<20)), 3)
}
