package sqldiff_test

import (
	"cmp"
	"math/rand/v2"
)

// A generator writes a program. It takes its choices from a fuzzer's bytes, and then from a seed.
type generator struct {
	setup
	choices []byte
	random  *rand.Rand
	// steady means that the program never tells the DB to close connections that work.
	steady bool
}

type receiver string

const (
	viaDB   receiver = "db"
	viaConn receiver = "conn"
	viaTx   receiver = "tx"
)

// A place is what is known of a point in a program. It decides which steps are determined there.
type place struct {
	via receiver
	// spare is how many more connections can be taken without a deadlock.
	spare int
	depth int
	inTx  bool
	// readOnly means that a write could wait for a lock that the same goroutine holds.
	readOnly bool
	// mayAlter means that nobody else holds a lock, or a statement that cannot be closed first.
	mayAlter bool
	// pinned means that steps must stay on the connection, and leave it open.
	pinned bool
}

// A kind is a family of steps. Its weight is how often it is picked where it fits.
type kind struct {
	weight int
	fits   bool
	make   func(place) step
}

func generate(e *engine, seed uint64, choices []byte) program {
	g := &generator{choices: choices, random: rand.New(rand.NewPCG(seed, 0))}
	g.setup = setup{engine: e, limit: oneOf(g, 0, 0, 1, 1, 2, 3, 5), tenants: e.tenants && g.oneIn(3)}
	g.steady = !g.oneIn(3)
	if e.inMemory {
		g.limit, g.steady = 1, true
	}
	top := place{via: viaDB, spare: cmp.Or(g.limit, plenty), mayAlter: true}
	return program{setup: g.setup, cancellable: g.oneIn(2), steps: g.steps(top, 24)}
}

// intN returns a number from 0 to n-1.
func (g *generator) intN(n int) int {
	if len(g.choices) == 0 {
		return g.random.IntN(n)
	}
	choice := int(g.choices[0])
	g.choices = g.choices[1:]
	return choice % n
}

func (g *generator) oneIn(n int) bool { return g.intN(n) == 0 }

func oneOf[T any](g *generator, options ...T) T { return options[g.intN(len(options))] }

func (g *generator) steps(p place, n int) []step {
	steps := make([]step, n)
	for i := range steps {
		steps[i] = g.step(p)
	}
	return steps
}

// body returns a few steps one level deeper.
func (g *generator) body(p place) []step {
	p.depth++
	return g.steps(p, 1+g.intN(4))
}

func (g *generator) step(p place) step {
	var (
		nests    = p.depth < 3
		free     = p.via == viaDB && !p.pinned
		top      = p.depth == 0
		mayBegin = !p.inTx && !p.readOnly
		// One session serves every call of the DB, and nothing closes it.
		oneSession = top && g.limit == 1 && g.steady && g.oracleHasLimit()
	)
	kinds := []kind{
		{24, true, g.statement},
		{2, true, g.closeStatement},
		{1, true, g.rereadResult},
		{2, true, g.oddQuery},
		{1, p.via != viaTx && !p.inTx, g.ping},
		{3, mayBegin, g.script},
		{3, p.mayAlter, g.alter},
		{2, p.mayAlter, g.alterBetweenUses},
		{2, free && p.mayAlter && nests, g.migration},

		{5, p.via != viaTx && !p.inTx && nests, g.transaction},
		{3, p.inTx && !p.readOnly && nests, g.savepoint},
		{6, p.via == viaConn && mayBegin && nests, g.rawTransaction},
		{6, oneSession && g.keepsRawTransactions(), g.rawTransaction},
		{2, oneSession && g.keepsRawTransactions(), g.failedScript},
		{2, top && g.knowsTransactions && !g.keepsRawTransactions(), g.refusedTransaction},
		{4, free && mayBegin && nests, g.abandonedTransaction},

		{4, free && nests, g.conn},
		{3, p.via == viaConn, g.raw},
		{1, free && !g.inMemory, g.badConn},
		{3, oneSession, g.sessionState},
		{2, free && p.spare > 1 && nests, g.hold},
		{3, p.via != viaDB && p.spare > 0 && !p.pinned && nests, g.meanwhile},
		{3, free && p.spare > 1 && nests, g.rowLoop},
		{4, top, g.goroutines},
		{2, top && p.spare > 2*maxWorkers, g.crowd},
		{3, top && g.limit > 0, g.whileOthersWait},
		{8, top && g.limit > 0, g.settersUnderAQueue},
		{6, free && g.tenants && nests, g.tenant},

		{1, p.via != viaConn, g.cancelledCall},
		{1, free, g.cancelledRows},
		{2, free, g.racingDeadlines},
		{2, free && mayBegin && nests, g.cancelledTransaction},
		{1, free && g.sleep != "", g.timedOutQuery},
		{1, top && g.limit > 0 && g.oracleHasLimit(), g.timedOutWait},
		{4, free && !g.steady, g.setter},
		{1, top && p.spare > 2, g.lowerLimit},
	}
	total := 0
	for _, k := range kinds {
		if k.fits {
			total += k.weight
		}
	}
	pick := g.intN(total)
	for _, k := range kinds {
		if !k.fits {
			continue
		}
		if pick -= k.weight; pick < 0 {
			return k.make(p)
		}
	}
	panic("unreachable")
}

// on returns the place inside a Conn or Tx.
func (p place) on(via receiver) place {
	if p.via == viaDB {
		p.spare--
		// The DB's statements cannot be closed on a connection that is lent.
		p.mayAlter = false
	}
	p.via = via
	p.inTx = p.inTx || via == viaTx
	return p
}

// leaf returns a step with no body.
func leaf(text string, do func(*scope)) step {
	return step{text: text, do: func(s *scope, _ []step) { do(s) }}
}

// sequence returns a step that runs its body.
func sequence(text string, body ...step) step {
	return step{text: text, body: body, do: (*scope).runSteps}
}
