package linear

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/anishathalye/porcupine"
)

// A call is a finished call, with its result. It returns the model's next
// state, and whether the model could have given that result.
type call[S comparable] interface {
	fmt.Stringer
	apply(S) (S, bool)
}

type history[S comparable] struct {
	start S
	clock atomic.Int64

	mu    sync.Mutex
	calls []porcupine.Operation
}

func (h *history[S]) record(do func() call[S]) {
	began := h.clock.Add(1)
	c := do()
	ended := h.clock.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, porcupine.Operation{Input: c, Call: began, Return: ended})
}

// Check returns an error that lists the calls, unless they are linearizable.
// All must have returned.
func (h *history[S]) Check() error {
	model := porcupine.Model{
		Init: func() any { return h.start },
		Step: func(state, input, _ any) (bool, any) {
			s, _ := state.(S)
			c, _ := input.(call[S])
			next, ok := c.apply(s)
			return ok, next
		},
	}
	if porcupine.CheckOperations(model, h.calls) {
		return nil
	}
	slices.SortFunc(h.calls, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	var list strings.Builder
	for _, c := range h.calls {
		fmt.Fprintf(&list, "\n  %2d to %2d: %v", c.Call, c.Return, c.Input)
	}
	return fmt.Errorf("not linearizable:%s", &list)
}
