package sqlhandle

import (
	"runtime"
	"testing"
)

// A mock driver ends its goroutine when it calls testing.T's Fatal.
func TestACallThatEndsItsGoroutineHasFailed(t *testing.T) {
	err := new(Conn).Interruptibly(t.Context(), func() error {
		runtime.Goexit()
		return nil
	})
	if err == nil {
		t.Error("the connection would be lent with its call half made")
	}
}
