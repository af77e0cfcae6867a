package localdiff_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/tidemark-pool/tidemark/fuzz/internal/seeded"
	"github.com/tidemark-pool/tidemark/internal/poll"
)

func FuzzLocal(f *testing.F) {
	f.Add(byte(100), true, seeded.Script(100))
	f.Fuzz(func(t *testing.T, settings byte, inCrowd bool, script []byte) {
		script = script[:min(len(script), 600)]
		if inCrowd {
			playInCrowd(t, settings, script)
		} else {
			playInTurn(t, settings, script)
		}
	})
}

// Between them, the usual scripts of the two tests take each route once.
var usualScripts = len(routes) / 2

func TestScriptsInTurn(t *testing.T) {
	seeded.Run(t, usualScripts, func(t *testing.T, seed int) { playInTurn(t, byte(seed), seeded.Script(seed)) })
}

func TestScriptsInACrowd(t *testing.T) {
	var couldShare, shared int64
	seeded.Run(t, usualScripts, func(t *testing.T, seed int) {
		r := playInCrowd(t, byte(seed+usualScripts), seeded.Script(-1-seed))
		shared += r.ours.Stats().SharedStatements
		if r.canShare() {
			couldShare++
		}
	})
	t.Logf("%d statements shared a chain, in %d scripts", shared, couldShare)
	if shared < couldShare {
		t.Error("too few statements shared a chain")
	}
}

// isChange reports whether the script's next bytes change the schema, in place of making a call.
func isChange(script []byte) bool { return script[0] >= 250 }

func schemaChange(script []byte) string { return schemaChanges[int(script[1])%len(schemaChanges)] }

// playInTurn has each call inherit the connection from the one before.
func playInTurn(t *testing.T, settings byte, script []byte) {
	r := newRun(t, settings, 1)
	for ; len(script) >= callSize; script = script[callSize:] {
		switch c := r.newCall(script, 0); {
		case isChange(script):
			r.change(schemaChange(script))
		case script[0] >= 246 && !r.isCalm && !r.isBounced:
			r.killBefore(c)
		default:
			r.expect(c, false)()
		}
	}
	r.audit()
}

// killBefore ends the idle backend. The caller may then fail once, but must not run without its settings.
func (r *run) killBefore(c call) {
	const kill = `select count(pg_terminate_backend(pid, 60000))::text from pg_stat_activity
where datname = current_database() and usename = 'app'`
	c.step, c.who = askWho, acme
	want := r.want(c)
	r.compare(c, r.take(c), want) // Afterwards no dial is under way, which the kill could hit instead.
	r.text(ourAdmin, kill)
	got := r.take(c)
	if got == killed || strings.HasPrefix(got, lost) {
		got = r.take(c)
	}
	r.compare(c, got, want)
}

const crowdSize = 12

// playInCrowd deals the script out to callers, who all run at once. Most go through Pipelined.
func playInCrowd(t *testing.T, settings byte, script []byte) *run {
	r := newRun(t, settings, 2)
	var checks [crowdSize][]func()
	var changes []string
	for i := 0; len(script) >= callSize; i, script = i+1, script[callSize:] {
		if isChange(script) {
			changes = append(changes, schemaChange(script))
			continue
		}
		c := r.newCall(script, i%crowdSize)
		if r.canShare() && c.n%3 > 0 {
			c.door = pipelined
			// A statement shares only where it has been prepared, which this one soon is under every scope.
			checks[c.caller] = append(checks[c.caller], r.expect(call{step: askWho, who: c.who, door: pipelined}, true))
		}
		checks[c.caller] = append(checks[c.caller], r.expect(c, true))
	}

	var callers sync.WaitGroup
	defer callers.Wait()
	r.startTogether(&callers, checks[:])
	for _, sql := range changes {
		r.change(sql)
	}
	callers.Wait()
	r.audit()
	return r
}

// startTogether lets the callers go once all of them wait for a connection.
func (r *run) startTogether(callers *sync.WaitGroup, checks [][]func()) {
	for _, c := range r.hold() {
		defer c.Release()
	}
	started := 0
	for _, own := range checks {
		started += min(len(own), 1)
		callers.Go(func() {
			for _, check := range own {
				check()
			}
		})
	}
	poll.Until(r, "the callers wait", func() bool { return r.ours.Stats().WaitingRequests == started })
}
