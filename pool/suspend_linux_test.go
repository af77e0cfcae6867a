package pool_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

const sleeperVariable = "TIDEMARK_TEST_SLEEPER"

// Only a real process can be suspended, so this test runs itself as a child, and stops that.
func TestIdleConnectionsAreCheckedAfterASuspension(t *testing.T) {
	if os.Getenv(sleeperVariable) != "" {
		r := newRig(t, config{}, behaviour{})
		r.warm(3)[1].Kill()
		fmt.Println("ready")
		eventually(t, "the dead connection is found", func() bool { return r.Stats().ClosedBroken == 1 })
		r.equal("idle", r.Stats().IdleConnections, 2)
		return
	}

	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), sleeperVariable+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	pipe, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(pipe)
	ready, readErr := output.ReadString('\n')
	stopErr := child.Process.Signal(syscall.SIGSTOP)
	time.Sleep(2500 * ms)
	continueErr := child.Process.Signal(syscall.SIGCONT)
	rest, _ := io.ReadAll(output)
	if err := errors.Join(readErr, stopErr, continueErr, child.Wait()); err != nil {
		t.Fatalf("%v\n%s%s", err, ready, rest)
	}
}
