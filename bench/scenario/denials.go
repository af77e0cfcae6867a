package scenario

import (
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/bench/load"
	"github.com/tidemark-pool/tidemark/bench/scenario/subject"
)

// This file has the scenarios in which a server that works denies the pool something.

type readOnly struct {
	conns, writes int
	rate          float64
}

var readOnlyVariants = variants{
	Base:  readOnly{conns: 16, writes: 200, rate: 100},
	Small: readOnly{conns: 4, writes: 20, rate: 5},
	Large: readOnly{conns: 64, writes: 1000, rate: 400},
	Brief: readOnly{conns: 16, writes: 20, rate: 20},
}

func (s readOnly) String() string {
	return fmt.Sprintf("Sessions left read-only, as after a failover; %d writes at %.0f/s", s.writes, s.rate)
}
func (s readOnly) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }
func (readOnly) lines() []Line                { return []Line{atMost(Failed, 2)} }

func (s readOnly) run(r *rig) error {
	if err := r.onEach(1, "create table writes (n int)"); err != nil {
		return err
	}
	if err := r.onEach(s.conns, "set default_transaction_read_only = on"); err != nil {
		return err
	}
	trace := load.Even(load.Steady(s.rate, time.Duration(float64(s.writes)/s.rate*float64(sec))))
	results := r.play(load.Start(patient), trace, "insert into writes values (1)")
	r.figures[Failed] = size(results.Failed())

	rows, err := r.login.QueryInt("select count(*) from writes")
	if acknowledged := len(results.Served()); err == nil && rows != acknowledged {
		return fmt.Errorf("%d writes were acknowledged, but the table has %d", acknowledged, rows)
	}
	return err
}

type roleLimit struct {
	allowed, conns, callers int
	query, lasts            time.Duration
}

var roleLimitVariants = variants{
	Base:  roleLimit{allowed: 8, conns: 16, callers: 32, query: 5 * ms, lasts: 5 * sec},
	Small: roleLimit{allowed: 1, conns: 4, callers: 8, query: 20 * ms, lasts: 3 * sec},
	Large: roleLimit{allowed: 20, conns: 64, callers: 200, query: 50 * ms, lasts: 8 * sec},
	Brief: roleLimit{allowed: 2, conns: 6, callers: 12, query: 10 * ms, lasts: 1500 * ms},
}

func (s roleLimit) String() string {
	return fmt.Sprintf("The role may have %d connections; %d callers with %v queries for %v", s.allowed, s.callers, s.query, s.lasts)
}
func (s roleLimit) settings() subject.Settings { return subject.Settings{MaxConns: s.conns} }

func (s roleLimit) lines() []Line {
	return []Line{atMost(Failed, 0), atMost(Dials, 20*s.lasts.Seconds()), between(ToldFullAfter, 1000, 1500)}
}

func (s roleLimit) run(r *rig) error {
	if err := r.limitRole(s.allowed); err != nil {
		return err
	}
	results := load.Start(patient).Callers(r.ctx, s.callers, 0, s.lasts, r.request(subject.Sleep(s.query)))
	r.figures[Failed], r.figures[Dials] = size(results.Failed()), r.dials()

	// Now no connection comes back.
	release, err := r.holdAllowed(s.allowed)
	if err != nil {
		return err
	}
	defer release()
	r.figures[ToldFullAfter] = never
	for _, stuck := range r.play(load.Start(5*sec), load.Burst(1), quickQuery) {
		if pgErr := new(pgconn.PgError); errors.As(stuck.Err, &pgErr) && pgErr.Code == "53300" {
			r.figures[ToldFullAfter] = inMillis(stuck.Latency())
		}
	}
	return nil
}

// holdAllowed waits for the backends of refused dials to end, since the server counts them too.
func (r *rig) holdAllowed(n int) (release func(), err error) {
	for g := load.Start(0); g.Now() < patient && r.ctx.Err() == nil; r.pause(100 * ms) {
		if release, err = r.hold(n, quickQuery); err == nil {
			return release, nil
		}
	}
	return nil, errors.Join(err, r.ctx.Err())
}
