package pgxpool

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool"
	check "github.com/tidemark-pool/tidemark/pool/internal/setting"
)

// This file keeps defaults, those of the preset above all, from overruling what the user has set.

// An appliedPreset has the values that the preset left in the fields that depend on
// others. A field that has another value by the time of the constructor was set by the user.
type appliedPreset struct {
	sizes            check.Sizes // It is zero if a key or an option has set MaxConns.
	lifetime, jitter time.Duration
}

// ApplyPaymentsPreset sets what [pool.PaymentsSQL] sets, and switches on the controller
// and the breaker. The connection string's keys overrule it. Change single fields afterwards.
//
// It leaves MaxCapacity alone. While that is zero and MaxConns is the preset's, the
// limit can grow to 100. Another MaxConns is also the capacity.
func (c *Config) ApplyPaymentsPreset() {
	c.fillInPreset()
	c.fitDefaults(c.given.has)
}

// fillInPreset sets the fields that have no key in the connection string.
func (c *Config) fillInPreset() {
	preset, sizes := pool.PaymentsSQL[*session](), check.PaymentsSQL
	// The core's jitter shortens a life by up to a tenth, where this one lengthens it.
	jitter := preset.MaxLifetime / 10
	lifetime := preset.MaxLifetime - jitter

	setDefault(c, keyMaxConns, &c.MaxConns, int32(sizes.MaxConns))
	setDefault(c, keyMinIdleConns, &c.MinIdleConns, int32(sizes.MinIdle))
	setDefault(c, keyAcquireTimeout, &c.AcquireTimeout, preset.AcquireTimeout)
	setDefault(c, keyMaxWaiters, &c.MaxWaiters, preset.MaxWaiters)
	setDefault(c, keyIdleTime, &c.MaxConnIdleTime, preset.MaxIdleTime)
	setDefault(c, keyHeartbeat, &c.Heartbeat, preset.Heartbeat)
	setDefault(c, keyLifetime, &c.MaxConnLifetime, lifetime)
	setDefault(c, keyJitter, &c.MaxConnLifetimeJitter, jitter)
	setDefault(c, keyWatermarks, &c.Watermarks, !preset.DisableController)
	setDefault(c, keyBreaker, &c.Breaker, !preset.DisableBreaker)
	c.ControllerConfig, c.BreakerConfig = preset.Controller, preset.Breaker

	c.preset = appliedPreset{sizes, lifetime, jitter}
}

func setDefault[T int | int32 | bool | time.Duration](c *Config, key string, field *T, value T) {
	if !c.given.has(key) {
		*field = value
	}
}

// fitDefaults changes the values that no key or option has set, so that they do not
// contradict those that one has.
func (c *Config) fitDefaults(isSet func(key string) bool) {
	if !isSet(keyMaxConns) && c.MaxCapacity > 0 {
		c.MaxConns = min(c.MaxConns, c.MaxCapacity)
	}
	if !isSet(keyMinIdleConns) {
		c.MinIdleConns = min(c.MinIdleConns, c.MaxConns)
	}
	if isSet(keyMaxConns) {
		c.preset.sizes = check.Sizes{}
	} else if c.preset.sizes != (check.Sizes{}) {
		c.preset.sizes.MaxConns = int(c.MaxConns) // It is still a default, also if it had to move.
	}
	if isSet(keyJitter) {
		c.preset.jitter = 0
	} else if isSet(keyLifetime) {
		c.MaxConnLifetimeJitter, c.preset.jitter = 0, 0 // The preset's would let a connection outlive that limit by minutes.
	}
}

// inForce is fitDefaults for the fields that the user has changed. It returns a shallow copy.
func (c *Config) inForce() *Config {
	fitted := *c
	sizes := c.preset.sizes.Fit(check.Sizes{MaxConns: int(c.MaxConns), MaxCapacity: int(c.MaxCapacity)})
	fitted.MaxConns, fitted.MaxCapacity = int32(sizes.MaxConns), int32(sizes.MaxCapacity)
	if c.MaxConnLifetime != c.preset.lifetime && c.MaxConnLifetimeJitter == c.preset.jitter {
		fitted.MaxConnLifetimeJitter = 0
	}
	return &fitted
}
