package sqlpool

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
)

// NoStatementCache is the StatementCacheSize that prepares a sql.Stmt anew for each use.
const NoStatementCache = -1

// Config describes a pool. Zero means the default or, for an expiry, never.
// A field that [pool.Config] also has means the same there.
type Config struct {
	// Name appears in events, logs and metrics.
	Name string

	// MaxConns is the limit at the start. The default is MaxCapacity or, as on a
	// plain DB, none but that of SetMaxOpenConns.
	MaxConns int
	// MaxCapacity is how far the limit can be raised. The default is MaxConns.
	MaxCapacity int
	// MinIdle connections are opened at the start, and refilled as they are taken, within the limit.
	MinIdle int

	// AcquireTimeout bounds the wait for a connection. When it is set, a dial
	// error that may pass is waited out.
	AcquireTimeout time.Duration
	// MaxWaiters bounds the queue: see also [pool.NoWaiting].
	MaxWaiters int

	// MaxIdleTime closes a connection that has been unused for so long, down to MinIdle.
	// Without this and MaxConns, idle connections beyond SetMaxIdleConns close after a minute.
	MaxIdleTime time.Duration
	// MaxLifetime closes a connection at this age, less up to a tenth, but never under a borrower.
	MaxLifetime time.Duration
	// Heartbeat pings idle connections in the background, so that none goes unheard for longer.
	Heartbeat time.Duration
	// LeakThreshold reports a connection that is held for longer, once, with where it was acquired.
	LeakThreshold time.Duration

	// StatementCacheSize bounds how many statements of DB.Prepare each connection
	// keeps prepared. By default it keeps all that are open: see also [NoStatementCache].
	StatementCacheSize int

	// Watermarks runs the watermark controller, as ControllerConfig tunes it.
	Watermarks       bool
	ControllerConfig wm.Config
	// Breaker lets the circuit breaker open by itself, as BreakerConfig tunes it.
	// SetCircuitBreaker works without it.
	Breaker       bool
	BreakerConfig pool.BreakerConfig

	// OnEvent is told of what is worth an alert, in order, on a goroutine of the pool's.
	OnEvent func(wm.Event)
	// Logger gets the same events. The default is slog's default logger.
	Logger *slog.Logger

	preset setting.Sizes // It is zero unless Payments made this Config.
}

// Payments returns the settings of [pool.PaymentsSQL], with the controller and the breaker on.
func Payments() Config {
	preset := pool.PaymentsSQL[*conn]()
	return Config{
		MaxConns:         preset.MaxConns,
		MinIdle:          preset.MinIdle,
		AcquireTimeout:   preset.AcquireTimeout,
		MaxWaiters:       preset.MaxWaiters,
		MaxIdleTime:      preset.MaxIdleTime,
		MaxLifetime:      preset.MaxLifetime,
		Heartbeat:        preset.Heartbeat,
		Watermarks:       !preset.DisableController,
		ControllerConfig: preset.Controller,
		Breaker:          !preset.DisableBreaker,
		BreakerConfig:    preset.Breaker,
		preset:           setting.PaymentsSQL,
	}
}

// fitted returns c with the sizes of its preset, if any, fitted to those that the user has changed.
func (c Config) fitted() Config {
	sizes := c.preset.Fit(setting.Sizes{MaxConns: c.MaxConns, MaxCapacity: c.MaxCapacity, MinIdle: c.MinIdle})
	c.MaxConns, c.MaxCapacity, c.MinIdle = sizes.MaxConns, sizes.MaxCapacity, sizes.MinIdle
	return c
}

// limit returns the limit at the start.
func (c Config) limit() int {
	if c.MaxConns == 0 && c.MaxCapacity > 0 {
		return min(c.MaxCapacity, pool.MaxSize)
	}
	return cmp.Or(c.MaxConns, pool.MaxSize)
}

// limitUnder returns the limit that SetMaxOpenConns(maxOpen) fixes, or zero if the pool stays within it anyway.
func (c Config) limitUnder(maxOpen int) int {
	highest := c.limit()
	if c.Watermarks {
		highest = max(highest, c.MaxCapacity)
	}
	if maxOpen == 0 || maxOpen >= highest {
		return 0
	}
	return max(maxOpen, c.MinIdle)
}

// trimsIdle says whether SetMaxIdleConns decides how many idle connections stay.
func (c Config) trimsIdle() bool { return c.MaxConns == 0 && c.MaxIdleTime == 0 }

// core translates the settings. The functions are New's to add.
func (c Config) core() pool.Config[*conn] {
	return pool.Config[*conn]{
		Name:              c.Name,
		MaxConns:          c.limit(),
		MaxCapacity:       c.MaxCapacity,
		MinIdle:           c.MinIdle,
		AcquireTimeout:    c.AcquireTimeout,
		MaxWaiters:        c.MaxWaiters,
		ShareTurns:        true,
		MaxIdleTime:       c.MaxIdleTime,
		MaxLifetime:       c.MaxLifetime,
		Heartbeat:         c.Heartbeat,
		LeakThreshold:     c.LeakThreshold,
		Controller:        c.ControllerConfig,
		DisableController: !c.Watermarks,
		Breaker:           c.BreakerConfig,
		DisableBreaker:    !c.Breaker,
		OnEvent:           c.OnEvent,
		Logger:            c.Logger,
	}
}
