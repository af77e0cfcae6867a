package pgxpool

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	"github.com/tidemark-pool/tidemark/pool/internal/redact"
)

// This file gives the pool_ keys their meaning. No error here quotes a value:
// after a stray space or quote, that could be the password.

const (
	keyMaxConns       = "pool_max_conns"
	keyMinIdleConns   = "pool_min_idle_conns"
	keyMaxCapacity    = "pool_max_capacity"
	keyLifetime       = "pool_max_conn_lifetime"
	keyJitter         = "pool_max_conn_lifetime_jitter"
	keyMinConns       = "pool_min_conns"
	keyAcquireTimeout = "pool_acquire_timeout"
	keyMaxWaiters     = "pool_max_waiters"
	keyIdleTime       = "pool_max_conn_idle_time"
	keyHeartbeat      = "pool_heartbeat"
	keyWatermarks     = "pool_watermarks"
	keyBreaker        = "pool_breaker"
	keyHealthCheck    = "pool_health_check_period"
	keyLeakThreshold  = "pool_leak_threshold"
	keyPreset         = "pool_preset"
)

type setting struct {
	key string
	set func(value string) error
}

// settings binds each key to its field.
func (c *Config) settings() []setting {
	return []setting{
		{keyPreset, c.setPreset},
		{keyMaxConns, number(&c.MaxConns, 1)},
		{keyMinConns, number(&c.MinConns, math.MinInt32)},
		{keyMinIdleConns, number(&c.MinIdleConns, math.MinInt32)},
		{keyLifetime, duration(&c.MaxConnLifetime)},
		{keyJitter, duration(&c.MaxConnLifetimeJitter)},
		{keyIdleTime, duration(&c.MaxConnIdleTime)},
		{keyHealthCheck, duration(&c.HealthCheckPeriod)},
		{"pool_ping_timeout", duration(&c.PingTimeout)},
		{"pool_name", c.setName},
		{keyMaxCapacity, number(&c.MaxCapacity, 0)},
		{keyAcquireTimeout, durationOrOff(&c.AcquireTimeout)},
		{keyMaxWaiters, number(&c.MaxWaiters, pool.NoWaiting)},
		{"pool_lifo", onOff(&c.LIFO)},
		{keyHeartbeat, c.setHeartbeat},
		{keyLeakThreshold, durationOrOff(&c.LeakThreshold)},
		{"pool_keep_on_cancel", onOff(&c.KeepOnCancel)},
		{keyWatermarks, onOff(&c.Watermarks)},
		{keyBreaker, onOff(&c.Breaker)},
	}
}

// settingValues holds values by the keys of [Config.settings].
type settingValues map[string]string

func (v settingValues) has(key string) bool {
	_, ok := v[key]
	return ok
}

func (c *Config) applyKeys() error {
	for _, s := range c.settings() {
		if value, ok := c.given[s.key]; ok {
			if err := s.set(unquote(value)); err != nil {
				return fmt.Errorf("%s %w", s.key, err)
			}
		}
	}
	return nil
}

// unquote removes spaces, and the quotes that the string's own syntax left in.
func unquote(value string) string {
	value = strings.TrimSpace(value)
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return strings.TrimSpace(value[1 : n-1])
	}
	return value
}

func number[N int | int32](field *N, lowest int64) func(string) error {
	return func(value string) error {
		n, err := strconv.ParseInt(value, 10, 32)
		if err != nil {
			return fmt.Errorf("must be a whole number, at most %d", math.MaxInt32)
		}
		if n < lowest {
			return fmt.Errorf("too small: it must be at least %d", lowest)
		}
		*field = N(n)
		return nil
	}
}

func duration(field *time.Duration) func(string) error {
	return func(value string) (err error) {
		if *field, err = time.ParseDuration(strings.ToLower(spaceByUnit.ReplaceAllString(value, "$1"))); err != nil {
			return errors.New("must be a duration with a unit, such as 500ms, 30s or 1h30m")
		}
		return nil
	}
}

// spaceByUnit matches the units of "1 h 30 m" with their spaces. The space in "1 5s" stays an error.
var spaceByUnit = regexp.MustCompile(`\s*(\pL+)\s*`)

func durationOrOff(field *time.Duration) func(string) error {
	return func(value string) error {
		if on, ok := parseSwitch(value); ok && !on {
			value = "0"
		}
		err := duration(field)(value)
		if *field < 0 {
			return errors.New("must not be negative")
		}
		return err
	}
}

func onOff(field *bool) func(string) error {
	return func(value string) error {
		var ok bool
		if *field, ok = parseSwitch(value); !ok {
			return errors.New("must be on or off")
		}
		return nil
	}
}

// parseSwitch takes what PostgreSQL takes, which includes any unambiguous prefix.
func parseSwitch(value string) (on, ok bool) {
	value = strings.ToLower(value)
	begins := func(word string) bool { return value != "" && value != "o" && strings.HasPrefix(word, value) }
	on = slices.ContainsFunc([]string{"on", "true", "yes", "1"}, begins)
	return on, on || slices.ContainsFunc([]string{"off", "false", "no", "0"}, begins)
}

func (c *Config) setHeartbeat(value string) error {
	// "1" is more likely a duration that lacks its unit.
	if on, _ := parseSwitch(value); on && value != "1" {
		c.Heartbeat = pool.PaymentsSQL[*session]().Heartbeat
		return nil
	}
	return durationOrOff(&c.Heartbeat)(value)
}

func (c *Config) setName(value string) error {
	if redact.HoldsPassword(value) {
		return errors.New("has the password in its value: write an empty value as ''")
	}
	c.Name = value
	return nil
}

func (c *Config) setPreset(value string) error {
	if !strings.EqualFold(value, "payments") {
		return errors.New("must be payments")
	}
	c.fillInPreset()
	return nil
}

// knownKey returns the setting that key spells, if any.
func knownKey(key string) (string, bool) {
	key = strings.ToLower(key)
	return key, slices.ContainsFunc(new(Config).settings(), func(s setting) bool { return s.key == key })
}

// checkServerParameter refuses a key that was meant for the pool, and would make
// the server turn every connection away. One with a dot is a custom server setting.
func (s source) checkServerParameter(key string) error {
	lower := strings.ToLower(key)
	if !strings.HasPrefix(lower, "pool_") || strings.Contains(key, ".") {
		return nil
	}
	if _, known := knownKey(key); known {
		return fmt.Errorf("%s belongs in the connection string, not in RuntimeParams", lower)
	}
	return s.unknownSettingError(key, suggestKey(lower))
}
