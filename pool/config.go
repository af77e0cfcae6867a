package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/tidemark-pool/tidemark/breaker"
	"github.com/tidemark-pool/tidemark/pool/internal/clock"
	"github.com/tidemark-pool/tidemark/pool/internal/dialplan"
	"github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
)

const (
	// MaxSize is the most connections that one pool can have.
	MaxSize = 1 << 16
	// NoWaiting is the MaxWaiters that fails a caller at once when the pool is at its limit with nothing idle.
	NoWaiting = -1
)

// A DialFailure says what a dial error means for the callers that are waiting.
type DialFailure int

const (
	// DialTransient may pass, as a refused or timed-out connection does. It is
	// waited out if AcquireTimeout is set.
	DialTransient = DialFailure(dialplan.Transient)
	// DialPermanent will not pass with time, as a wrong password will not.
	DialPermanent = DialFailure(dialplan.Permanent)
	// DialServerFull means that the server works but takes no more connections.
	// Callers queue for those that are open, and the breaker is not told.
	DialServerFull = DialFailure(dialplan.ServerFull)
)

// BreakerConfig tunes the circuit breaker.
type BreakerConfig = breaker.Config

// Config describes a pool. Only Dial and Close are required. Zero means the
// default or, for an expiry, never. No function in it is called under a lock.
type Config[T any] struct {
	// Dial opens a connection. Its context has the values of a waiting caller's,
	// but not its deadline: the dial belongs to the pool, and outlives the caller.
	Dial func(context.Context) (T, error)
	// Close closes one, on a goroutine of its own. The connection counts against
	// the limit until Close returns, so it must not wait long on the network.
	Close func(T) error
	// Ping checks that a connection works, and must return when its context ends.
	// With it, the idle connections are checked whenever one proves broken.
	Ping func(context.Context, T) error
	// Socket returns the network connection under a T, so that the pool can see
	// the peer hang up (on Linux). A T that is a net.Conn needs none.
	Socket func(T) net.Conn
	// Classify sorts Dial's errors. By default all are DialTransient.
	Classify func(error) DialFailure
	// BackendPID returns the id of the server's process for a connection, for [Holder].
	// It is called while a borrower uses the connection, and may be after its Close.
	BackendPID func(T) uint32

	// Name appears in events, logs and metrics.
	Name string

	// MaxConns is the limit at the start. The default is the largest of 4, the
	// number of CPUs and the minimums, within MaxCapacity.
	MaxConns int
	// MaxCapacity is how far the limit can be raised, at most MaxSize. The default is
	// MaxConns, or a preset's while MaxConns is too.
	MaxCapacity int
	// MinIdle connections are opened at the start, and refilled as they are taken, within the limit.
	MinIdle int
	// MinConns is a floor on all connections, idle or not.
	MinConns int

	// AcquireTimeout bounds the wait for a connection. When it is set, a dial
	// error that may pass is waited out.
	AcquireTimeout time.Duration
	// MaxWaiters bounds the queue: see also NoWaiting. Callers for whom the limit
	// leaves room to open a connection are never turned away.
	MaxWaiters int
	// LIFO serves the newest waiter first.
	LIFO bool
	// ShareTurns is for a pool that replaces one with a random order, such as that of
	// database/sql. While callers give up waiting, each kind of caller gets turns in
	// proportion to its waiters, even if it cannot wait as long as the queue takes.
	// Failed dials also fail a long queue more slowly, as they do in database/sql.
	ShareTurns bool
	// DialTimeout bounds Dial. The default is a minute, which is also the most
	// that a dial gets if no caller asked for it. If it is set, a dial that stalls is
	// cut short of it only while another is under way.
	DialTimeout time.Duration

	// MaxIdleTime closes a connection that has been unused for so long, down to the minimums.
	MaxIdleTime time.Duration
	// MaxLifetime closes a connection at this age, less a random part of
	// LifetimeJitter, but never under a borrower. One in steady use is replaced
	// shortly before.
	MaxLifetime time.Duration
	// LifetimeJitter defaults to a tenth of MaxLifetime.
	LifetimeJitter time.Duration
	// SweepPeriod is how often idle connections that have expired are closed, and
	// how long a refill that failed waits to try again. The default is a second, or
	// a quarter of a shorter expiry.
	SweepPeriod time.Duration

	// Heartbeat pings idle connections in the background, so that none goes unheard for longer.
	Heartbeat time.Duration
	// PingAfter has Acquire ping a connection that it has not heard from for this
	// long, or for Heartbeat if that is longer. It costs each Acquire a clock read.
	PingAfter time.Duration
	// ShouldPing replaces PingAfter's rule. It gets the exact time since the release.
	ShouldPing func(ctx context.Context, conn T, idle time.Duration) bool
	// PingTimeout bounds every ping. By default a ping is overdue after a part of its caller's
	// deadline, or a second in the background, and is then cut short if a caller needs its room.
	PingTimeout time.Duration

	// Prepare runs in Acquire, after any ping. Unless it says keep, the connection
	// is closed. An error fails the Acquire; without one, a closed connection is
	// replaced, up to MaxCapacity times.
	Prepare func(ctx context.Context, conn T) (keep bool, err error)
	// AfterRelease runs on its own goroutine before a released connection is
	// reused. Unless it says keep, the connection is closed.
	AfterRelease func(conn T) (keep bool)

	// LeakThreshold reports a connection that is held for longer, once, with where it was acquired.
	LeakThreshold time.Duration

	// Controller tunes the watermark controller, and DisableController switches it off.
	Controller        wm.Config
	DisableController bool
	// Breaker tunes the circuit breaker. With DisableBreaker, only SetCircuitBreaker opens it.
	Breaker        BreakerConfig
	DisableBreaker bool

	// OnEvent is told of what is worth an alert, in order, on a goroutine of the
	// pool's. If it falls far behind, events are dropped.
	OnEvent func(wm.Event)
	// Logger gets the same events. The default is slog's default logger.
	Logger *slog.Logger
	// Background gives its values to the dials and pings that no caller asked for.
	Background context.Context

	preset setting.Sizes // It is zero unless a preset made this Config.
}

// resolved returns c with its defaults filled in, or an error that names the field at fault.
func (c Config[T]) resolved() (Config[T], error) {
	if err := c.checkFields(); err != nil {
		return c, fmt.Errorf("pool: %w", err)
	}
	sizes := c.preset.Fit(setting.Sizes{MaxConns: c.MaxConns, MaxCapacity: c.MaxCapacity, MinIdle: c.MinIdle})
	c.MaxConns, c.MaxCapacity, c.MinIdle = sizes.MaxConns, sizes.MaxCapacity, sizes.MinIdle
	c.MaxConns = cmp.Or(c.MaxConns, min(max(4, clock.Processors(), c.MinIdle, c.MinConns), cmp.Or(c.MaxCapacity, MaxSize)))
	c.MaxCapacity = cmp.Or(c.MaxCapacity, c.MaxConns)
	if err := c.checkRelations(); err != nil {
		return c, fmt.Errorf("pool: %w", err)
	}

	c.LifetimeJitter = cmp.Or(c.LifetimeJitter, max(1, c.MaxLifetime/10))
	if c.SweepPeriod == 0 {
		shortest := min(cmp.Or(c.MaxIdleTime, clock.Never), cmp.Or(c.MaxLifetime, clock.Never))
		c.SweepPeriod = min(max(shortest/4, time.Millisecond), time.Second)
	}
	if c.Classify == nil {
		c.Classify = func(error) DialFailure { return DialTransient }
	}
	if c.Background == nil {
		c.Background = context.Background()
	}
	c.Background = context.WithoutCancel(c.Background)
	return c, nil
}

func (c Config[T]) checkFields() error {
	switch {
	case c.Dial == nil:
		return errors.New("the Dial function is required")
	case c.Close == nil:
		return errors.New("the Close function is required")
	case c.MaxWaiters < NoWaiting:
		return fmt.Errorf("MaxWaiters is %d, and must not be negative, except for NoWaiting", c.MaxWaiters)
	}
	return cmp.Or(
		setting.UpTo("MaxConns", c.MaxConns, MaxSize),
		setting.UpTo("MaxCapacity", c.MaxCapacity, MaxSize),
		setting.UpTo("MinIdle", c.MinIdle, MaxSize),
		setting.UpTo("MinConns", c.MinConns, MaxSize),
		setting.NotNegative("AcquireTimeout", c.AcquireTimeout),
		setting.NotNegative("DialTimeout", c.DialTimeout),
		setting.NotNegative("MaxIdleTime", c.MaxIdleTime),
		setting.NotNegative("MaxLifetime", c.MaxLifetime),
		setting.NotNegative("LifetimeJitter", c.LifetimeJitter),
		setting.NotNegative("SweepPeriod", c.SweepPeriod),
		setting.NotNegative("Heartbeat", c.Heartbeat),
		setting.NotNegative("PingAfter", c.PingAfter),
		setting.NotNegative("PingTimeout", c.PingTimeout),
		setting.NotNegative("LeakThreshold", c.LeakThreshold),
	)
}

func (c Config[T]) checkRelations() error {
	switch {
	case c.MaxConns > c.MaxCapacity:
		return fmt.Errorf("MaxConns (%d) is above MaxCapacity (%d)", c.MaxConns, c.MaxCapacity)
	case c.MinIdle > c.MaxConns:
		return fmt.Errorf("MinIdle (%d) is above MaxConns (%d)", c.MinIdle, c.MaxConns)
	case c.MinConns > c.MaxConns:
		return fmt.Errorf("MinConns (%d) is above MaxConns (%d)", c.MinConns, c.MaxConns)
	case c.LifetimeJitter > c.MaxLifetime:
		return fmt.Errorf("LifetimeJitter (%v) is above MaxLifetime (%v)", c.LifetimeJitter, c.MaxLifetime)
	case c.Ping == nil && (c.Heartbeat > 0 || c.PingAfter > 0 || c.ShouldPing != nil):
		return errors.New("the Ping function is required by Heartbeat, PingAfter and ShouldPing")
	}
	if err := c.Controller.Validate(); err != nil {
		return fmt.Errorf("in Controller: %w", err)
	}
	return nil
}
