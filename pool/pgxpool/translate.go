package pgxpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
)

// This file says in the core's terms what a Config means. pgx's pool gives odd
// values a meaning where the core would refuse them.

const (
	forever          = time.Duration(math.MaxInt64)
	defaultPingAfter = time.Second
)

func (c *Config) checkRequired() error {
	switch {
	case c.HealthCheckPeriod <= 0:
		return errors.New("HealthCheckPeriod must be greater than 0")
	case c.MaxConns < 1:
		return errors.New("MaxConns must be at least 1")
	}
	return nil
}

// checkCapacity compares the sizes as they were given: the core sees them cut to its ceiling.
func (c *Config) checkCapacity() error {
	if c.MaxCapacity != 0 && c.MaxCapacity < c.MaxConns {
		return fmt.Errorf("MaxConns (%d) is above MaxCapacity (%d)", c.MaxConns, c.MaxCapacity)
	}
	return nil
}

// coreConfig translates c. The caller adds the function that opens a connection.
func (c *Config) coreConfig(background context.Context) pool.Config[*session] {
	limit := min(int(c.MaxConns), pool.MaxSize)
	core := pool.Config[*session]{
		Ping:       func(ctx context.Context, s *session) error { return s.ping(ctx) },
		Close:      (*session).close,
		Socket:     (*session).socket,
		Classify:   classify,
		BackendPID: func(s *session) uint32 { return s.pg.PID() },

		Name:           c.Name,
		MaxConns:       limit,
		MaxCapacity:    min(int(c.MaxCapacity), pool.MaxSize),
		MinIdle:        min(max(int(c.MinIdleConns), 0), limit),
		MinConns:       min(max(int(c.MinConns), 0), limit),
		AcquireTimeout: c.AcquireTimeout,
		MaxWaiters:     c.MaxWaiters,
		LIFO:           c.LIFO,
		DialTimeout:    forever, // The dial applies pgx's own timeouts.

		MaxIdleTime:   max(c.MaxConnIdleTime, time.Nanosecond),
		SweepPeriod:   c.HealthCheckPeriod,
		Heartbeat:     c.Heartbeat,
		PingAfter:     defaultPingAfter,
		PingTimeout:   max(c.PingTimeout, 0),
		LeakThreshold: c.LeakThreshold,

		Controller:        c.ControllerConfig,
		DisableController: !c.Watermarks,
		Breaker:           c.BreakerConfig,
		DisableBreaker:    !c.Breaker,
		OnEvent:           c.OnEvent,
		Logger:            c.Logger,
		Background:        background,
	}
	core.MaxLifetime, core.LifetimeJitter = coreLifetime(c.MaxConnLifetime, c.MaxConnLifetimeJitter)
	c.translateHooks(&core)
	return core
}

// coreLifetime converts pgx's jitter, which is added to the lifetime, to the
// core's, which is taken from it. The result is never a zero jitter for a finite
// life, because the core would read that as its default.
func coreLifetime(life, added time.Duration) (longest, taken time.Duration) {
	switch {
	case life <= 0:
		return 0, 0
	case added < 0:
		return life, -max(added, -life)
	}
	added = min(added, forever-life)
	return life + added, cmp.Or(added, time.Nanosecond)
}

func (c *Config) translateHooks(core *pool.Config[*session]) {
	if shouldPing := c.ShouldPing; shouldPing != nil {
		core.PingAfter = 0
		core.ShouldPing = func(ctx context.Context, s *session, idle time.Duration) bool {
			return shouldPing(ctx, ShouldPingParams{Conn: s.conn, IdleDuration: idle})
		}
	}
	if prepare, accept := c.PrepareConn, c.BeforeAcquire; prepare != nil {
		core.Prepare = func(ctx context.Context, s *session) (bool, error) {
			keep, err := prepare(ctx, s.conn)
			// A hook that fails because its context ended has lost the connection, whatever it says.
			return keep && (err == nil || s.reusable()), err
		}
	} else if accept != nil {
		core.Prepare = func(ctx context.Context, s *session) (bool, error) { return accept(ctx, s.conn), nil }
	}
	if afterRelease := c.AfterRelease; afterRelease != nil {
		core.AfterRelease = func(s *session) bool { return afterRelease(s.conn) && s.reusable() }
	}
}
