package pgxpool

import (
	"context"
	"log/slog"
	"runtime"
	"time"

	"github.com/jackc/pgx/v5"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/wm"
)

// ShouldPingParams describes the connection that [Config.ShouldPing] is asked about.
type ShouldPingParams struct {
	Conn *pgx.Conn
	// IdleDuration is the time since its release, or since its dial if it is new.
	IdleDuration time.Duration
}

// Config describes a pool. Get one from [ParseConfig], and then change what you like.
type Config struct {
	ConnConfig *pgx.ConnConfig
	// New2Options is what [New2] was given, and nil for any other pool.
	New2Options *Options

	// BeforeConnect may change the copy of ConnConfig that one dial uses.
	BeforeConnect func(context.Context, *pgx.ConnConfig) error
	// AfterConnect sets up a new connection. An error fails the dial.
	AfterConnect func(context.Context, *pgx.Conn) error
	// BeforeAcquire is PrepareConn without the error, and is ignored if that is set.
	//
	// Deprecated: Use PrepareConn.
	BeforeAcquire func(context.Context, *pgx.Conn) bool
	// PrepareConn runs before each loan. False closes the connection. An error
	// fails the Acquire; without one, a closed connection is replaced.
	PrepareConn func(context.Context, *pgx.Conn) (bool, error)
	// AfterRelease runs in the background after each loan. False closes the connection.
	AfterRelease func(*pgx.Conn) bool
	// BeforeClose runs when the pool is about to close a connection.
	BeforeClose func(*pgx.Conn)
	// ShouldPing says whether Acquire pings a connection first. By default it
	// pings one that has not been heard from for a second.
	ShouldPing func(context.Context, ShouldPingParams) bool

	// MaxConnLifetime (pool_max_conn_lifetime) is the age at which a connection is
	// closed. The default is an hour; zero or less means never.
	MaxConnLifetime time.Duration
	// MaxConnLifetimeJitter (pool_max_conn_lifetime_jitter) is the most that is
	// added to a connection's lifetime, at random.
	MaxConnLifetimeJitter time.Duration
	// MaxConnIdleTime (pool_max_conn_idle_time) is how long a connection may go
	// unused before a health check closes it. The default is 30 minutes. With zero,
	// each check closes all idle connections beyond the minimums.
	MaxConnIdleTime time.Duration
	// PingTimeout (pool_ping_timeout) bounds the pool's pings. By default one gets
	// a part of its caller's deadline.
	PingTimeout time.Duration
	// MaxConns (pool_max_conns) is the limit. The default is the number of CPUs, and at least 4.
	MaxConns int32
	// MinConns (pool_min_conns) is a floor on all connections.
	MinConns int32
	// MinIdleConns (pool_min_idle_conns) is a floor on the idle ones, within the limit.
	MinIdleConns int32
	// HealthCheckPeriod (pool_health_check_period) is how often expired idle
	// connections are closed, and a failed refill is retried. The default is a minute.
	HealthCheckPeriod time.Duration

	// The rest are Tidemark's own, and all are off by default.

	// Name (pool_name) appears in events, logs and metrics.
	Name string
	// MaxCapacity (pool_max_capacity) is how far ResizePool and the controller can
	// raise the limit. The default is MaxConns, or the preset's while MaxConns is too.
	MaxCapacity int32
	// AcquireTimeout (pool_acquire_timeout) bounds the wait for a connection. When
	// it is set, a dial error that may pass is waited out.
	AcquireTimeout time.Duration
	// MaxWaiters (pool_max_waiters) bounds the queue. With [pool.NoWaiting] there is none.
	MaxWaiters int
	// LIFO (pool_lifo) serves the newest waiter first.
	LIFO bool
	// Heartbeat (pool_heartbeat) is the period of background pings of idle
	// connections. Acquire does not ping one that was heard from within it.
	Heartbeat time.Duration
	// LeakThreshold (pool_leak_threshold) reports a connection that is held for
	// longer, with where it was acquired.
	LeakThreshold time.Duration
	// KeepOnCancel (pool_keep_on_cancel) has the server stop a query whose context
	// ends, and keeps the connection. The error then matches both the context's and
	// SQLSTATE 57014; on a bare *pgx.Conn, only the latter. If the cancel request
	// may have ended a commit's wait for a synchronous standby, the call fails with
	// the context's error and the connection is closed.
	KeepOnCancel bool
	// Watermarks (pool_watermarks) runs the watermark controller, as ControllerConfig tunes it.
	Watermarks       bool
	ControllerConfig wm.Config
	// Breaker (pool_breaker) lets the circuit breaker open by itself, as BreakerConfig tunes it.
	Breaker       bool
	BreakerConfig pool.BreakerConfig
	// OnEvent is told of what is worth an alert, in order, on a goroutine of the pool's.
	OnEvent func(wm.Event)
	// Logger gets the same events. The default is slog's default logger.
	Logger *slog.Logger

	source source
	parsed bool          // ParseConfig made this Config.
	given  settingValues // These keys are in the string or its service file.
	preset appliedPreset
	// pgx's constructor accepts only a Config that its own parser made. This one
	// is for the stand-in that tracers get, and may be nil.
	standInTemplate *upstream.Config
}

// ParseConfig reads a connection string in URL or keyword form, as
// [pgx.ParseConfig] does, with the pool_ keys that [Config] names and
// pool_preset=payments. Those keys and their values may be in any letter case.
func ParseConfig(connString string) (*Config, error) {
	src := readSource(connString)
	if src.misread != nil {
		return nil, src.parseError(src.misread)
	}
	connConfig, err := pgx.ParseConfig(connString)
	if err != nil {
		return nil, src.parseError(err)
	}
	c := defaultConfig(src)
	c.ConnConfig, c.parsed = connConfig, true
	c.given = src.takeSettings(connConfig.RuntimeParams)
	if err := c.applyKeys(); err != nil {
		return nil, src.parseError(err)
	}
	c.fitDefaults(c.given.has)
	// The files and the environment that the string relies on may be gone by the time of the constructor.
	_, withoutPoolKeys := src.split()
	c.standInTemplate = parseStandInTemplate(withoutPoolKeys)
	return c, nil
}

func defaultConfig(src source) *Config {
	return &Config{
		MaxConns:          int32(max(4, runtime.NumCPU())),
		MaxConnLifetime:   time.Hour,
		MaxConnIdleTime:   30 * time.Minute,
		HealthCheckPeriod: time.Minute,
		source:            src,
	}
}

// Copy returns a Config that can be changed without affecting c. Like
// [pgx.ConnConfig.Copy], it shares functions and tracers.
func (c *Config) Copy() *Config {
	copied := *c
	copied.ConnConfig = c.ConnConfig.Copy()
	if c.New2Options != nil {
		options := c.New2Options.Copy()
		copied.New2Options = &options
	}
	return &copied
}

// ConnString returns the connection string that c was made from.
func (c *Config) ConnString() string {
	if c.parsed {
		return c.ConnConfig.ConnString()
	}
	return c.source.text
}
