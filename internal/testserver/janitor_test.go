//go:build unix

package testserver_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tidemark-pool/tidemark/internal/testserver"
)

const ownerVariable = "TESTSERVER_BE_OWNER"

// TestMain can also act as a program that owns a server.
func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		m.Run()
		return
	}
	pg, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		panic(err)
	}
	config, err := pgx.ParseConfig(pg.SocketDSN())
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s %s %d\n", pg.Addr(), config.Host, len(config.RuntimeParams))
	if order, _ := io.ReadAll(os.Stdin); string(order) == "close" && pg.Close() == nil {
		return
	}
	panic("told to")
}

type owner struct {
	*exec.Cmd
	orders        io.WriteCloser
	addr, dir     string
	runtimeParams int
}

func startOwner(t *testing.T, environment ...string) *owner {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	o := &owner{Cmd: exec.CommandContext(t.Context(), self)}
	o.Env = append(append(os.Environ(), ownerVariable+"=1"), environment...)
	o.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var complaints strings.Builder
	o.Stderr = &complaints
	o.orders, err = o.StdinPipe()
	check(t, err)
	report, err := o.StdoutPipe()
	check(t, err)
	check(t, o.Start())
	if _, err := fmt.Fscan(bufio.NewReader(report), &o.addr, &o.dir, &o.runtimeParams); err != nil {
		t.Fatal(err, o.Wait(), complaints.String())
	}
	if !o.serverRemains() {
		t.Fatal("the server is not there to begin with")
	}
	return o
}

func (o *owner) serverRemains() bool {
	if conn, err := net.Dial("tcp", o.addr); err == nil {
		conn.Close()
		return true
	}
	_, err := os.Stat(o.dir)
	return !errors.Is(err, fs.ErrNotExist)
}

func TestNothingIsLeftWhenTheOwnerDies(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*owner) error{
		"of Ctrl-C":  func(o *owner) error { return syscall.Kill(-o.Process.Pid, syscall.SIGINT) },
		"of SIGKILL": func(o *owner) error { return syscall.Kill(-o.Process.Pid, syscall.SIGKILL) },
		"of a panic": func(o *owner) error { return o.orders.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := startOwner(t)
			check(t, end(o))
			// An owner that inherited an ignored SIGINT panics instead.
			o.orders.Close()
			if o.Wait() == nil {
				t.Fatal("the owner did not die")
			}
			for deadline := time.Now().Add(time.Minute); o.serverRemains(); time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("%s or its server is still there", o.dir)
				}
			}
		})
	}
}

func TestTheEnvironmentIsIgnoredAndCloseLeavesNothing(t *testing.T) {
	t.Parallel()
	o := startOwner(t, "PGOPTIONS=-c work_mem=1MB", "PGAPPNAME=leaked", "PGSERVICE=missing", "PGDATA=/nonexistent")
	if o.runtimeParams != 0 {
		t.Errorf("%d settings came from the environment", o.runtimeParams)
	}
	_, err := io.WriteString(o.orders, "close")
	check(t, errors.Join(err, o.orders.Close(), o.Wait()))
	if o.serverRemains() {
		t.Errorf("%s or its server is still there", o.dir)
	}
}
