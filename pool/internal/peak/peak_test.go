package peak_test

import (
	"testing"

	"github.com/tidemark-pool/tidemark/pool/internal/peak"
)

func TestEachReaderHasAPeriodOfItsOwn(t *testing.T) {
	var m peak.Max
	for i, step := range []struct {
		raise, present          int
		ended, controller, user int
	}{
		{raise: 5, present: 2, ended: 5, controller: 2, user: 5},
		{raise: 3, present: 1, ended: 3, controller: 1, user: 5},
		{raise: 0, present: 7, ended: 7, controller: 7, user: 7},
	} {
		m.Raise(int32(step.raise))
		ended := m.Restart(peak.Controller, func() int { return step.present })
		got, want := [3]int{ended, m.Load(peak.Controller), m.Load(peak.User)}, [3]int{step.ended, step.controller, step.user}
		if got != want {
			t.Errorf("step %d: the ended period, the controller's and the user's are %v, want %v", i, got, want)
		}
	}
}
