package sched

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// A Schedule names a run by the points where it left the default.
type Schedule []turn

type turn struct{ point, option int }

// String gives the form that ParseSchedule reads.
func (s Schedule) String() string {
	if len(s) == 0 {
		return "default"
	}
	turns := make([]string, len(s))
	for i, t := range s {
		turns[i] = fmt.Sprintf("%d:%d", t.point, t.option)
	}
	return strings.Join(turns, ",")
}

// ParseSchedule reads a printed schedule.
func ParseSchedule(text string) (s Schedule, err error) {
	if text == Schedule(nil).String() {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		var t turn
		if _, err := fmt.Sscanf(field, "%d:%d", &t.point, &t.option); err != nil || t.option < 0 {
			return nil, fmt.Errorf("schedule %q: %q is not point:option", text, field)
		}
		s = append(s, t)
	}
	return s, nil
}

// Replay runs scenario under s. It returns who took which steps in its races,
// and the fault, if there was one.
func Replay(scenario func(), s Schedule) (steps, fault string) {
	var t trace
	f := follower{ahead: s}
	fault = f.run(scenario, &t)
	return t.text.String(), fault
}

// Notef adds a line to a replay's steps.
func Notef(format string, args ...any) {
	if t := live.trace; t != nil {
		fmt.Fprintf(&t.text, "\n  # "+format, args...)
		t.thread = nil
	}
}

// A trace has a line for each stretch that one thread ran.
type trace struct {
	text   strings.Builder
	thread *Thread
	place  string
}

func (t *trace) step(by *Thread) {
	if by != t.thread {
		fmt.Fprintf(&t.text, "\n  thread %d:", by.id)
		t.thread, t.place = by, ""
	}
	if place := caller(); place != t.place {
		t.text.WriteString(" " + place)
		t.place = place
	}
}

// caller names the line that took a step, past this package and past the
// accessors that only wrap an atomic. The scenario's own are in brackets.
func caller() string {
	pcs := make([]uintptr, 16)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)])
	for {
		f, more := frames.Next()
		name := f.Function[strings.LastIndex(f.Function, ".")+1:]
		place := fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		switch folder := path.Base(path.Dir(f.File)); {
		case folder == "scenarios":
			return "[" + place + "]"
		case !more || !accessors[name] && folder != "sched":
			return place
		}
	}
}

var accessors = map[string]bool{"Callers": true, "Load": true, "load": true, "swap": true, "update": true, "Has": true, "has": true, "set": true, "replace": true, "move": true}
