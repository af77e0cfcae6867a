package freshness_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// writerVariable makes the test program a writer, and has its number.
const writerVariable = "TIDEMARK_FRESHNESS_WRITER"

// serveWrites is the writer's process. For each line of input it commits a count, and says whether that worked.
// It shares nothing with the readers, and uses no pool.
func serveWrites(writer string) {
	var (
		conn     *pgx.Conn
		connects string
	)
	write := func(dsn string, n int64) (err error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if conn != nil && dsn != connects {
			_ = conn.Close(ctx) // Its server may be gone.
		}
		if conn == nil || conn.IsClosed() {
			if conn, err = pgx.Connect(ctx, dsn); err != nil {
				return err
			}
			connects = dsn
		}
		_, err = conn.Exec(ctx, "update counts set n = $1 where writer = "+writer, n)
		return err
	}
	for input := bufio.NewReader(os.Stdin); ; {
		var (
			dsn string
			n   int64
		)
		if _, err := fmt.Fscanln(input, &dsn, &n); err != nil {
			return
		}
		fmt.Println(write(dsn, n) == nil)
	}
}

// A writer is this side of such a process.
type writer struct {
	orders  io.Writer
	replies *bufio.Reader
}

func startWriter(t *testing.T, number int) writer {
	program, err := os.Executable()
	must(t, err)
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), fmt.Sprint(writerVariable, "=", number), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	must(t, err)
	replies, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		must(t, orders.Close())
		must(t, cmd.Wait())
	})
	return writer{orders, bufio.NewReader(replies)}
}

// write reports whether the commit has returned. An error is that of the process.
func (w writer) write(dsn string, n int64) (committed bool, err error) {
	if _, err = fmt.Fprintln(w.orders, dsn, n); err == nil {
		_, err = fmt.Fscanln(w.replies, &committed)
	}
	return committed, err
}
