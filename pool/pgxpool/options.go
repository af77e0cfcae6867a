package pgxpool

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark-pool/tidemark/pool"
	check "github.com/tidemark-pool/tidemark/pool/internal/setting"
	"github.com/tidemark-pool/tidemark/wm"
)

// Options are the settings of [New2]. A field that is nil or zero leaves the
// connection string's value or the default in force. [Config] explains the
// fields that it shares.
type Options struct {
	// Connection is passed to [pgx.Connect2] for every dial.
	Connection pgx.ConnectOptions2

	// MaxConns by default is also large enough for the minimums.
	MaxConns              int32
	MinConns              *int32
	MinIdleConns          *int32
	MaxConnLifetime       *time.Duration
	MaxConnLifetimeJitter *time.Duration
	MaxConnIdleTime       *time.Duration
	HealthCheckPeriod     time.Duration
	PingTimeout           *time.Duration
	// ConnectTimeout bounds a dial over all hosts, AfterConnect included. The
	// default is two minutes; a pointer to zero sets no bound.
	ConnectTimeout *time.Duration

	AfterConnect func(context.Context, *pgx.Conn) error
	PrepareConn  func(context.Context, *pgx.Conn) (bool, error)
	AfterRelease func(*pgx.Conn) bool
	BeforeClose  func(*pgx.Conn)
	ShouldPing   func(context.Context, ShouldPingParams) bool

	// PaymentsPreset (pool_preset=payments) takes the defaults from [Config.ApplyPaymentsPreset].
	PaymentsPreset   bool
	Name             string
	MaxCapacity      int32
	AcquireTimeout   time.Duration
	MaxWaiters       int
	LIFO             bool
	Heartbeat        time.Duration
	LeakThreshold    time.Duration
	KeepOnCancel     bool
	Watermarks       bool
	ControllerConfig wm.Config
	Breaker          bool
	BreakerConfig    pool.BreakerConfig
	OnEvent          func(wm.Event)
	Logger           *slog.Logger
}

// Copy returns Options that share nothing with o but functions, tracers and the logger.
func (o Options) Copy() Options {
	o.Connection = o.Connection.Copy()
	unshare(&o.MinConns, &o.MinIdleConns)
	unshare(&o.MaxConnLifetime, &o.MaxConnLifetimeJitter, &o.MaxConnIdleTime, &o.PingTimeout, &o.ConnectTimeout)
	return o
}

func unshare[T int32 | time.Duration](fields ...**T) {
	for _, field := range fields {
		if *field != nil {
			value := **field
			*field = &value
		}
	}
}

// New2 is [New] on [pgx.Connect2]: the pool_ keys are read now, and everything
// else (environment, service and password files, certificates) anew at each dial.
// It is stricter than [NewWithConfig]: a negative value, or a minimum above the
// maximum, is an error. The pool's Config cannot be given to NewWithConfig; pass
// its ConnString and New2Options to New2 instead.
func New2(ctx context.Context, connString string, opts Options) (*Pool, error) {
	opts = opts.Copy()
	c, err := parseForOptions(connString, opts)
	if err != nil {
		return nil, &pgconn.ConnectionError{Phase: "input", Err: err}
	}
	c.applyOptions(&opts)
	inOptions := map[string]bool{
		keyMaxConns: opts.MaxConns != 0, keyMaxCapacity: opts.MaxCapacity != 0, keyMinIdleConns: opts.MinIdleConns != nil,
		keyLifetime: opts.MaxConnLifetime != nil, keyJitter: opts.MaxConnLifetimeJitter != nil,
	}
	isSet := func(key string) bool { return c.given.has(key) || inOptions[key] }
	if !isSet(keyMaxConns) {
		c.MaxConns = max(c.MaxConns, c.MinConns, c.MinIdleConns)
	}
	c.fitDefaults(isSet)

	timeout := defaultConnectTimeout
	if opts.ConnectTimeout != nil {
		timeout = *opts.ConnectTimeout
	}
	if err := cmp.Or(c.checkSigns(), check.NotNegative("ConnectTimeout", timeout), c.checkMinimums()); err != nil {
		return nil, fmt.Errorf("pgxpool: %w", err)
	}
	return start(ctx, c, connectByOptions(c), timeout)
}

func parseForOptions(connString string, opts Options) (*Config, error) {
	src := readSource(connString)
	// With no pool_ key to look for, a malformed string is left for the dial to report.
	if err := cmp.Or(src.misread, src.malformed); err != nil && strings.Contains(strings.ToLower(connString), "pool_") {
		return nil, err
	}
	given, rest := src.split()
	allowed := opts.Connection.ConnStringAllowedKeys
	for _, p := range src.pairs {
		key, known := knownKey(p.key)
		if !known {
			if err := src.checkServerParameter(p.key); err != nil {
				return nil, err
			}
		} else if allowed != nil && !slices.Contains(allowed, key) {
			return nil, fmt.Errorf("%s is not in ConnStringAllowedKeys", key)
		}
	}
	if src.malformed != nil {
		rest = connString
	}

	c, connection := defaultConfig(src), opts.Connection.Copy()
	c.ConnConfig = &pgx.ConnConfig{Connect2String: rest, Connect2Options: &connection, Tracer: connection.Tracer}
	c.given = given
	if opts.PaymentsPreset {
		c.fillInPreset()
	}
	if err := c.applyKeys(); err != nil {
		return nil, err
	}
	return c, c.checkSigns()
}

func (c *Config) applyOptions(o *Options) {
	c.New2Options = o
	c.AfterConnect, c.PrepareConn, c.AfterRelease = o.AfterConnect, o.PrepareConn, o.AfterRelease
	c.BeforeClose, c.ShouldPing, c.OnEvent, c.Logger = o.BeforeClose, o.ShouldPing, o.OnEvent, o.Logger

	c.MaxConns = cmp.Or(o.MaxConns, c.MaxConns)
	c.MinConns = *cmp.Or(o.MinConns, &c.MinConns)
	c.MinIdleConns = *cmp.Or(o.MinIdleConns, &c.MinIdleConns)
	c.MaxConnLifetime = *cmp.Or(o.MaxConnLifetime, &c.MaxConnLifetime)
	c.MaxConnLifetimeJitter = *cmp.Or(o.MaxConnLifetimeJitter, &c.MaxConnLifetimeJitter)
	c.MaxConnIdleTime = *cmp.Or(o.MaxConnIdleTime, &c.MaxConnIdleTime)
	c.HealthCheckPeriod = cmp.Or(o.HealthCheckPeriod, c.HealthCheckPeriod)
	c.PingTimeout = *cmp.Or(o.PingTimeout, &c.PingTimeout)

	c.Name = cmp.Or(o.Name, c.Name)
	c.MaxCapacity = cmp.Or(o.MaxCapacity, c.MaxCapacity)
	c.AcquireTimeout = cmp.Or(o.AcquireTimeout, c.AcquireTimeout)
	c.MaxWaiters = cmp.Or(o.MaxWaiters, c.MaxWaiters)
	c.LIFO = o.LIFO || c.LIFO
	c.Heartbeat = cmp.Or(o.Heartbeat, c.Heartbeat)
	c.LeakThreshold = cmp.Or(o.LeakThreshold, c.LeakThreshold)
	c.KeepOnCancel = o.KeepOnCancel || c.KeepOnCancel
	c.Watermarks, c.ControllerConfig = o.Watermarks || c.Watermarks, cmp.Or(o.ControllerConfig, c.ControllerConfig)
	c.Breaker, c.BreakerConfig = o.Breaker || c.Breaker, cmp.Or(o.BreakerConfig, c.BreakerConfig)
}

// checkSigns refuses the values that only NewWithConfig tolerates.
func (c *Config) checkSigns() error {
	return cmp.Or(
		c.checkRequired(),
		check.NotNegative("MinConns", c.MinConns),
		check.NotNegative("MinIdleConns", c.MinIdleConns),
		check.NotNegative("MaxConnLifetime", c.MaxConnLifetime),
		check.NotNegative("MaxConnLifetimeJitter", c.MaxConnLifetimeJitter),
		check.NotNegative("MaxConnIdleTime", c.MaxConnIdleTime),
		check.NotNegative("PingTimeout", c.PingTimeout),
	)
}

func (c *Config) checkMinimums() error {
	if max(c.MinConns, c.MinIdleConns) > c.MaxConns {
		return fmt.Errorf("MinConns (%d) and MinIdleConns (%d) must not be above MaxConns (%d)", c.MinConns, c.MinIdleConns, c.MaxConns)
	}
	return nil
}
