package pgxpool_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	upstream "github.com/jackc/pgx/v5/pgxpool"

	"github.com/tidemark-pool/tidemark/internal/fakepg"
	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/pgxpool"
	"github.com/tidemark-pool/tidemark/wm"
)

// new2 builds a pool that can reach only an in-memory server.
func new2(t *testing.T, dsn string, options pgxpool.Options) (*pgxpool.Pool, error) {
	options.Connection.DialFunc, options.Connection.LookupFunc = new(fakepg.Server).Dial, lookUpLoopback
	p, err := pgxpool.New2(t.Context(), dsn, options)
	if err == nil {
		t.Cleanup(p.Close)
	}
	return p, err
}

// new1 is new2 for ParseConfig and NewWithConfig.
func new1(t *testing.T, dsn string, edits ...edit) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.DialFunc, config.ConnConfig.LookupFunc = new(fakepg.Server).Dial, lookUpLoopback
	for _, e := range edits {
		e(config)
	}
	p, err := pgxpool.NewWithConfig(t.Context(), config)
	if err == nil {
		t.Cleanup(p.Close)
	}
	return p, err
}

func lookUpLoopback(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }

// bothWays runs check on what each constructor makes of dsn.
func bothWays(t *testing.T, dsn string, check func(*testing.T, *pgxpool.Pool, error)) {
	t.Run("New/"+dsn, func(t *testing.T) {
		p, err := new1(t, dsn)
		check(t, p, err)
	})
	t.Run("New2/"+dsn, func(t *testing.T) {
		p, err := new2(t, dsn, pgxpool.Options{})
		check(t, p, err)
	})
}

// plain lists the numbers, names and switches of a Config that are set.
func plain(config any) string {
	var set []string
	v := reflect.ValueOf(config).Elem()
	for _, field := range reflect.VisibleFields(v.Type()) {
		if value := v.FieldByIndex(field.Index); field.IsExported() && !value.IsZero() && value.Kind() != reflect.Pointer && value.Kind() != reflect.Struct {
			set = append(set, fmt.Sprint(field.Name, "=", value))
		}
	}
	return strings.Join(set, " ")
}

func TestDefaultsArePgxs(t *testing.T) {
	t.Parallel()
	theirs, err := upstream.ParseConfig("")
	ok(t, err)
	bothWays(t, "", func(t *testing.T, p *pgxpool.Pool, err error) {
		ok(t, err)
		equal(t, "settings", plain(p.Config()), plain(theirs))
	})
}

func TestEveryKeyInEverySpelling(t *testing.T) {
	t.Parallel()
	const (
		clean = "pool_max_conns=7 pool_min_conns=1 pool_min_idle_conns=2 pool_max_conn_lifetime=1h30m pool_max_conn_lifetime_jitter=3s " +
			"pool_max_conn_idle_time=4m pool_health_check_period=5s pool_ping_timeout=6ms pool_name=7 pool_max_capacity=8 " +
			"pool_acquire_timeout=9s pool_max_waiters=-1 pool_lifo=on pool_heartbeat=11s pool_leak_threshold=12m " +
			"pool_keep_on_cancel=true pool_watermarks=1 pool_breaker=yes"
		want = "MaxConnLifetime=1h30m0s MaxConnLifetimeJitter=3s MaxConnIdleTime=4m0s PingTimeout=6ms MaxConns=7 MinConns=1 MinIdleConns=2 " +
			"HealthCheckPeriod=5s Name=7 MaxCapacity=8 AcquireTimeout=9s MaxWaiters=-1 LIFO=true Heartbeat=11s LeakThreshold=12m0s " +
			"KeepOnCancel=true Watermarks=true Breaker=true"
	)
	spell := func(head, between, after string) string {
		return head + strings.NewReplacer("=", between, " ", after).Replace(clean+" ")
	}
	for _, dsn := range []string{
		clean,
		strings.ToUpper(clean),
		spell(" ", " = ' ", " '\n"),
		spell("", `="`, `" `),
		spell("postgres://db/shop?", "=", "&"),
		spell("postgresql://db?", " =%20'", "' & ") + "POOL_MAX_CONN_LIFETIME=1%20H%2030%20M",
		"POOL_MAX_CONNS=wrong " + clean,
	} {
		bothWays(t, dsn, func(t *testing.T, p *pgxpool.Pool, err error) {
			ok(t, err)
			config := p.Config()
			equal(t, "settings", plain(config), want)
			equal(t, "ConnString", config.ConnString(), dsn)
			if left := fmt.Sprint(config.ConnConfig.RuntimeParams, config.ConnConfig.Connect2String); strings.Contains(strings.ToLower(left), "pool_") {
				t.Errorf("left for the server: %s", left)
			}
		})
	}
}

func TestSwitchesTakeWhatPostgreSQLTakes(t *testing.T) {
	t.Parallel()
	server := open(t, postgres.DSN())
	for _, word := range []string{"on", "ON", "True", "t", "y", "YES", "1", "off", "of", "False", "f", "no", "N", "0", "o", "", "2", "onn", "enabled"} {
		var want bool
		serverErr := server.QueryRow(t.Context(), "select $1::text::bool", word).Scan(&want)
		config, err := pgxpool.ParseConfig("pool_breaker='" + word + "'")
		if (err == nil) != (serverErr == nil) || err == nil && config.Breaker != want {
			t.Errorf("%q: error %v, but the server says %v, %v", word, err, want, serverErr)
		}
	}
	equal(t, "heartbeat on", parse(t, "pool_heartbeat=On").Heartbeat, 30*time.Second)
	equal(t, "heartbeat off", parse(t, "pool_preset=payments pool_heartbeat=off").Heartbeat, 0)
}

func TestBadValueIsNamedByItsKey(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{
		"pool_max_conns=0", "pool_max_conns=many", "pool_max_conns=2147483648", "pool_min_conns=1.5", "pool_max_conn_lifetime=60",
		"pool_ping_timeout='1 5s'", "pool_max_capacity=-1", "pool_acquire_timeout=-1s", "pool_max_waiters=-2", "pool_heartbeat=1",
		"pool_leak_threshold=on", "pool_keep_on_cancel=maybe", "pool_watermarks=", "pool_preset=fast",
	} {
		bothWays(t, setting, func(t *testing.T, _ *pgxpool.Pool, err error) {
			key, _, _ := strings.Cut(setting, "=")
			mentions(t, err, key)
			if !errors.As(err, new(*pgconn.ParseConfigError)) && !errors.As(err, new(*pgconn.ConnectionError)) {
				t.Errorf("a %T is not one of pgconn's errors", err)
			}
		})
	}
}

func TestNameSwallowsNoSetting(t *testing.T) {
	t.Parallel()
	for _, dsn := range []string{"pool_name= sslmode=verify-full", "POOL_NAME =\npool_max_conns=9", "pool_name=pay;pool_max_conns=9"} {
		bothWays(t, dsn, func(t *testing.T, _ *pgxpool.Pool, err error) { mentions(t, err, "pool_name", "single quotes") })
	}
	for _, dsn := range []string{"pool_name='shard=1'", `pool_name="shard=1"`, "postgres://db/?pool_name=shard%3D1"} {
		equal(t, dsn, parse(t, dsn).Name, "shard=1")
	}
}

func TestBadFieldIsNamed(t *testing.T) {
	t.Parallel()
	for field, e := range map[string]edit{
		"MaxConns":          func(c *pgxpool.Config) { c.MaxConns = 0 },
		"HealthCheckPeriod": func(c *pgxpool.Config) { c.HealthCheckPeriod = -1 },
		"MaxCapacity":       func(c *pgxpool.Config) { c.MaxConns, c.MaxCapacity = 2*pool.MaxSize, pool.MaxSize },
		"AcquireTimeout":    func(c *pgxpool.Config) { c.AcquireTimeout = -1 },
		"MaxWaiters":        func(c *pgxpool.Config) { c.MaxWaiters = -2 },
		"Heartbeat":         func(c *pgxpool.Config) { c.Heartbeat = -1 },
		"LeakThreshold":     func(c *pgxpool.Config) { c.LeakThreshold = -1 },
		"LowMark":           func(c *pgxpool.Config) { c.ControllerConfig = wm.Config{LowMark: 90, HighMark: 50} },
		"Probes":            func(c *pgxpool.Config) { c.BreakerConfig.Probes = -1 },
		"RuntimeParams":     func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["pool_name"] = "late" },
	} {
		mentions(t, second(new1(t, "", e)), field)
	}
	negative, nine := -time.Second, int32(9)
	for field, options := range map[string]pgxpool.Options{
		"MaxConns":        {MaxConns: -1},
		"MinConns":        {MaxConns: 2, MinConns: &nine},
		"MaxConnLifetime": {MaxConnLifetime: &negative},
		"ConnectTimeout":  {ConnectTimeout: &negative},
		"MaxCapacity":     {MaxConns: 5, MaxCapacity: 4},
	} {
		mentions(t, second(new2(t, "", options)), field)
	}
}

func TestMistypedKeyIsNamedWithTheNearestKnownOne(t *testing.T) {
	t.Parallel()
	for typo, nearest := range map[string]string{
		"pool_max_con": "pool_max_conns", "Pool_MaxConns": "pool_max_conns", "pool_hartbeat": "pool_heartbeat",
		"pool_max_lifetime": "pool_max_conn_lifetime", "pool_watermark": "pool_watermarks",
		"pool_naem": "pool_name", "pool_mxa_conns": "pool_max_conns", "pool_max_connections": "pool_max_conns",
		"pool_timeout": "pool_acquire_timeout", "pool_max_wait": "pool_acquire_timeout", "pool_size": "pool_max_conns",
		"pool_min_size": "pool_min_conns", "pool_idle_timeout": "pool_max_conn_idle_time", "pool_recycle": "pool_max_conn_lifetime",
	} {
		for _, dsn := range []string{typo + "=1", "postgres://db/?" + typo + "=1"} {
			bothWays(t, dsn, func(t *testing.T, _ *pgxpool.Pool, err error) { mentions(t, err, typo, "is "+nearest) })
		}
	}
}

func TestKeyWithAMeaningThatThePoolLacksGetsNoSuggestion(t *testing.T) {
	t.Parallel()
	for _, key := range []string{
		"pool_mode", "pool_max_idle_conns", "pool_max_idle", "pool_max_overflow", "pool_pre_ping", "pool_fifo", "pool_reset",
		"pool_connect_timeout", "pool_min_capacity", "pool_max_uses", "pool_",
	} {
		bothWays(t, key+"=1", func(t *testing.T, _ *pgxpool.Pool, err error) {
			mentions(t, err, key)
			equal(t, fmt.Sprint("keys in ", err), strings.Count(fmt.Sprint(err), "pool_"), 1)
		})
	}
}

func TestProgramCanTakeItsOwnPoolKeyBeforeTheConstructor(t *testing.T) {
	t.Parallel()
	ok(t, second(new1(t, "pool_shard=3", func(c *pgxpool.Config) { delete(c.ConnConfig.RuntimeParams, "pool_shard") })))
}

func TestCustomServerSettingReachesTheServer(t *testing.T) {
	t.Parallel()
	modern, err := pgxpool.New2(t.Context(), postgres.DSN("pool_max_conns=2", "options=--pool_x.y=kept"), pgxpool.Options{})
	ok(t, err)
	defer modern.Close()
	for _, p := range []*pgxpool.Pool{modern, open(t, postgres.DSN("pool_x.y=kept"))} {
		var value string
		ok(t, p.QueryRow(t.Context(), "show pool_x.y").Scan(&value))
		equal(t, "value", value, "kept")
	}
}

func TestServiceFileGivesPoolKeysThatTheStringOverrules(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "services")
	ok(t, os.WriteFile(file, []byte("[shop]\npool_max_conns=9\npool_name=filed\n"), 0o600))
	config := parse(t, fmt.Sprintf("servicefile='%s' service=shop POOL_NAME=typed", file))
	equal(t, "settings", fmt.Sprint(config.MaxConns, config.Name), "9typed")
}

func TestOptionsOverruleTheString(t *testing.T) {
	t.Parallel()
	zero, never, second := int32(0), time.Duration(0), time.Second
	options := pgxpool.Options{
		MaxConns: 3, MinConns: &zero, MinIdleConns: &zero, MaxConnLifetime: &never, MaxConnLifetimeJitter: &second,
		MaxConnIdleTime: &second, HealthCheckPeriod: second, PingTimeout: &second,
		Name: "set", MaxCapacity: 4, AcquireTimeout: second, MaxWaiters: 5, LIFO: true, Heartbeat: second, LeakThreshold: second,
		KeepOnCancel: true, Watermarks: true, Breaker: true,
		ControllerConfig: wm.Config{HighMark: 70}, BreakerConfig: pool.BreakerConfig{Probes: 1}, Logger: slog.Default(),
	}
	p, err := new2(t, "pool_max_conns=9 pool_min_conns=9 pool_name=typed pool_heartbeat=1m", options)
	ok(t, err)
	second = time.Hour
	config := p.Config()
	equal(t, "settings", plain(config), "MaxConnLifetimeJitter=1s MaxConnIdleTime=1s PingTimeout=1s MaxConns=3 HealthCheckPeriod=1s Name=set "+
		"MaxCapacity=4 AcquireTimeout=1s MaxWaiters=5 LIFO=true Heartbeat=1s LeakThreshold=1s KeepOnCancel=true Watermarks=true Breaker=true")
	equal(t, "captured option", *config.New2Options.PingTimeout, time.Second)
	equal(t, "HighMark", p.Stats().HighMark, 70)
	equal(t, "Probes", config.BreakerConfig.Probes, 1)
	equal(t, "Logger", config.Logger, slog.Default())
	panics(t, func() { _, _ = pgxpool.NewWithConfig(t.Context(), config) })
}

func TestNew2CallsEachHook(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var called sync.Map
		note := func(hook string) bool { called.Store(hook, true); return true }
		options := pgxpool.Options{
			AfterConnect: func(context.Context, *pgx.Conn) error { note("AfterConnect"); return nil },
			PrepareConn:  func(context.Context, *pgx.Conn) (bool, error) { return note("PrepareConn"), nil },
			ShouldPing:   func(context.Context, pgxpool.ShouldPingParams) bool { return note("ShouldPing") },
			AfterRelease: func(*pgx.Conn) bool { return note("AfterRelease") },
			BeforeClose:  func(*pgx.Conn) { note("BeforeClose") },
			OnEvent:      func(wm.Event) { note("OnEvent") },
		}
		options.Connection.DialFunc = new(fakepg.Server).Dial
		p, err := pgxpool.New2(t.Context(), fakepg.DSN, options)
		ok(t, err)
		defer p.Close()
		for range 2 {
			ok(t, p.Ping(t.Context()))
			pass(ms)
		}
		p.Reset()
		pass(time.Second)
		for _, hook := range []string{"AfterConnect", "PrepareConn", "ShouldPing", "AfterRelease", "BeforeClose", "OnEvent"} {
			_, was := called.Load(hook)
			equal(t, hook+" was called", was, true)
		}
	})
}

func TestNew2KeepsToConnStringAllowedKeys(t *testing.T) {
	t.Parallel()
	var options pgxpool.Options
	options.Connection.ConnStringAllowedKeys = []string{"pool_max_conns"}
	ok(t, second(new2(t, "pool_max_conns=2", options)))
	mentions(t, second(new2(t, "POOL_BREAKER=on", options)), "pool_breaker", "ConnStringAllowedKeys")
}

func TestNew2sConnectTimeoutCoversAfterConnect(t *testing.T) {
	bubble(t, func(t *testing.T) {
		timeout := time.Second
		p, err := new2(t, fakepg.DSN, pgxpool.Options{ConnectTimeout: &timeout, AfterConnect: func(context.Context, *pgx.Conn) error {
			time.Sleep(2 * timeout)
			return nil
		}})
		ok(t, err)
		is(t, p.Ping(t.Context()), context.DeadlineExceeded)
	})
}

func TestSettingsPageNamesEveryField(t *testing.T) {
	t.Parallel()
	settings, settingsErr := os.ReadFile("../../docs/settings.md")
	embedding, embeddingErr := os.ReadFile("../../docs/embedding.md")
	ok(t, errors.Join(settingsErr, embeddingErr))
	for _, config := range []reflect.Type{
		reflect.TypeFor[pgxpool.Config](), reflect.TypeFor[pgxpool.Options](), reflect.TypeFor[pool.Config[int]](),
		reflect.TypeFor[pool.GroupConfig[int, int]](), reflect.TypeFor[pool.RetryConfig](),
		reflect.TypeFor[pool.BreakerConfig](), reflect.TypeFor[wm.Config](),
	} {
		for _, field := range reflect.VisibleFields(config) {
			page := string(settings)
			if config == reflect.TypeFor[pool.Config[int]]() && field.Type.Kind() == reflect.Func {
				page += string(embedding) // The settings page links to it for the core's functions.
			}
			if field.IsExported() && !strings.Contains(page, "`"+field.Name+"`") {
				t.Errorf("%v.%s is missing", config, field.Name)
			}
		}
	}
}
