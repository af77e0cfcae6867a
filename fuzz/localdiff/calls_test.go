package localdiff_test

import (
	"context"
	"fmt"
	"strings"
)

type call struct {
	step      step
	who       identity
	door      door
	caller, n int
}

func (c call) String() string {
	return fmt.Sprintf("%q through %s as %v", c.step.name, c.door.name, c.who)
}

// callSize is how many bytes of a script make a call.
const callSize = 3

// newCall reads a call from a script, and replaces what does not go together.
func (r *run) newCall(script []byte, caller int) call {
	what, who, where := int(script[0]), int(script[1]), int(script[2])
	c := call{steps[what%len(steps)], identities[who%len(identities)], doors[where%len(doors)], caller, what ^ who ^ where}
	if who == 255 {
		c.who = huge
	}
	if c.step.disturbs && r.isCalm {
		c.step = askWho
	}
	if c.step.needsSettings && (c.who.isNobody() || c.who.refused) {
		c.who = acme
	}
	if c.step.needsPgx && c.door.isSQL {
		c.door = pgxDoors[where%len(pgxDoors)]
	}
	// Behind PgBouncer, pgx itself can neither keep a Stmt nor describe a statement outside a transaction.
	if r.isBounced && c.who.isNobody() && (c.door.prepares || r.mode == "describe_exec") {
		c.door = poolTx
	}
	return c
}

func (r *run) take(c call) string {
	var seen string
	err := c.door.enter(c.who.on(r.ctx), r, func(ctx context.Context, db querier) (err error) {
		seen, err = c.step.do.survive(ctx, db, c.caller, c.n)
		return err
	})
	return outcome(seen, err)
}

// want runs a call on the reference, unless its step says what it must give.
func (r *run) want(c call) string {
	if c.step.want != "" {
		return c.step.want
	}
	c.door = reference(c.who)
	return r.take(c)
}

// expect runs a call on the reference, and returns the function that runs it on the pool and compares.
func (r *run) expect(c call, inCrowd bool) (check func()) {
	want := r.want(c)
	return func() {
		got := r.take(c)
		for tries := 0; got != want && r.mayRepeat(c, got, inCrowd) && tries < 20; tries++ {
			got = r.take(c)
		}
		r.compare(c, got, want)
	}
}

// mayRepeat reports whether a call has failed through no fault of the pool's.
func (r *run) mayRepeat(c call, got string, inCrowd bool) bool {
	const outdatedPlan = "0A000" // As in pgx, each cached copy of a statement fails once after its columns change.
	if c.step.name == readShape.name && got == outdatedPlan {
		return true
	}
	sharedWithVictim := strings.HasPrefix(got, lost) && strings.Contains(got, "a shared connection failed")
	return sharedWithVictim && inCrowd && !r.isCalm
}
