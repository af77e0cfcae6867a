package wm

import (
	"cmp"
	"fmt"
	"time"
)

// Config holds the controller's settings. Zero means the default.
type Config struct {
	// HighMark is the utilisation, in percent, at which the pool warms and grows. The default is 80.
	HighMark float64
	// LowMark is the utilisation at which it shrinks. The default is 30, or half of a HighMark under 60.
	LowMark float64
	// Interval is the time between samples. The default is 100 ms.
	Interval time.Duration
	// Sustain is how long utilisation must stay at a mark to count. The default is 300 ms.
	Sustain time.Duration

	// StepPercent is a step of Warm or Grow, as a share of the limit. The default is 10.
	// A step that is set, here or as StepCount, also limits how fast Grow and Relieve raise the limit when callers queue.
	StepPercent float64
	// StepCount is a step as a number of connections, in place of StepPercent.
	StepCount int
	// GrowCooldown is the time between two steps of Warm, or of Grow. The default is a second.
	GrowCooldown time.Duration

	// UnusedFor is how long a connection must go unneeded before it is closed. The default is 30 s.
	UnusedFor time.Duration
	// ShrinkStep is the most connections closed at a time. The default is 2.
	ShrinkStep int
	// ShrinkCooldown is the time between two such steps. The default is 3 s.
	ShrinkCooldown time.Duration

	// FallbackPercent is the share of its peak size at which a shrinking pool pauses. The default is 60.
	FallbackPercent float64
	// StablePeriod is the length of that pause. The default is 30 s.
	StablePeriod time.Duration

	// TripOnTimeouts opens the breaker when the pool can grow no more, and for TripAfter
	// acquires have kept timing out while almost nothing completed. It needs a [Sampler].
	TripOnTimeouts bool
	// TripOnQueue opens it when the pool can grow no more and callers have been queueing for TripAfter.
	TripOnQueue bool
	// TripOnSpike opens it when demand (active and waiting) jumps within one sample
	// from under the high mark to this many times MaxCapacity. It is off, or above 1.
	TripOnSpike float64
	// TripOnSwings opens it when demand has gone from the low mark to a queue at the
	// limit this many times within TripAfter. It is off, or at least 2.
	TripOnSwings int
	// TripAfter is the period over which the TripOn settings look for overload. The default is 5 s.
	TripAfter time.Duration
	// TripPause is how long the breaker stays open before it turns half-open. The default is a second.
	TripPause time.Duration
}

// Marks returns the marks in force, in percent.
func (c Config) Marks() (low, high float64) {
	high = cmp.Or(c.HighMark, 80)
	return cmp.Or(c.LowMark, min(30, high/2)), high
}

// WarmSize returns the smallest size at which the given number of active connections
// does not trigger Warm. A pool's own idle expiry should not go below that size.
func (c Config) WarmSize(active int) int {
	if active < 1 {
		return 0
	}
	_, high := c.Marks()
	return int(float64(active)*100/high) + 1
}

// Validate returns an error that names the field at fault, if there is one.
func (c Config) Validate() error {
	if err := cmp.Or(
		checkPercent("HighMark", c.HighMark),
		checkPercent("LowMark", c.LowMark),
		checkPercent("StepPercent", c.StepPercent),
		checkPercent("FallbackPercent", c.FallbackPercent),
		checkSign("Interval", c.Interval),
		checkSign("Sustain", c.Sustain),
		checkSign("StepCount", c.StepCount),
		checkSign("GrowCooldown", c.GrowCooldown),
		checkSign("UnusedFor", c.UnusedFor),
		checkSign("ShrinkStep", c.ShrinkStep),
		checkSign("ShrinkCooldown", c.ShrinkCooldown),
		checkSign("StablePeriod", c.StablePeriod),
		checkSign("TripAfter", c.TripAfter),
		checkSign("TripPause", c.TripPause),
	); err != nil {
		return err
	}
	switch low, high := c.Marks(); {
	case low >= high:
		return fmt.Errorf("wm: LowMark (%v) must be below HighMark (%v)", low, high)
	case c.StepCount > 0 && c.StepPercent > 0:
		return fmt.Errorf("wm: StepCount (%d) and StepPercent (%v) are both set", c.StepCount, c.StepPercent)
	case c.TripOnSpike != 0 && !(c.TripOnSpike > 1):
		return fmt.Errorf("wm: TripOnSpike is %v, and must be 0 or above 1", c.TripOnSpike)
	case c.TripOnSwings != 0 && c.TripOnSwings < 2:
		return fmt.Errorf("wm: TripOnSwings is %d, and must be 0 or at least 2", c.TripOnSwings)
	}
	return nil
}

// checkPercent refuses values under 1 too: 0.8 is nearly always meant as 80.
func checkPercent(field string, v float64) error {
	if v == 0 || v >= 1 && v <= 100 {
		return nil
	}
	return fmt.Errorf("wm: %s is %v, and must be a percentage from 1 to 100", field, v)
}

func checkSign[N int | time.Duration](field string, v N) error {
	if v < 0 {
		return fmt.Errorf("wm: %s is %v, and must not be negative", field, v)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.LowMark, c.HighMark = c.Marks()
	c.Interval = cmp.Or(c.Interval, 100*time.Millisecond)
	c.Sustain = cmp.Or(c.Sustain, 300*time.Millisecond)
	c.StepPercent = cmp.Or(c.StepPercent, 10)
	c.GrowCooldown = cmp.Or(c.GrowCooldown, time.Second)
	c.UnusedFor = cmp.Or(c.UnusedFor, 30*time.Second)
	c.ShrinkStep = cmp.Or(c.ShrinkStep, 2)
	c.ShrinkCooldown = cmp.Or(c.ShrinkCooldown, 3*time.Second)
	c.FallbackPercent = cmp.Or(c.FallbackPercent, 60)
	c.StablePeriod = cmp.Or(c.StablePeriod, 30*time.Second)
	c.TripAfter = cmp.Or(c.TripAfter, 5*time.Second)
	c.TripPause = cmp.Or(c.TripPause, time.Second)
	return c
}

// Bounds are the sizes of a pool that the controller must respect.
type Bounds struct {
	MaxConns    int // the limit at the start, and whenever there is no pressure
	MaxCapacity int // the highest limit; the default is MaxConns
	MinIdle     int // the fewest idle connections
	MinConns    int // the fewest connections in all
}

func (b Bounds) validate() error {
	switch {
	case b.MaxConns < 1:
		return fmt.Errorf("wm: MaxConns is %d, and must be at least 1", b.MaxConns)
	case b.MaxCapacity < b.MaxConns:
		return fmt.Errorf("wm: MaxConns (%d) is above MaxCapacity (%d)", b.MaxConns, b.MaxCapacity)
	case b.MinIdle < 0 || b.MinIdle > b.MaxConns:
		return fmt.Errorf("wm: MinIdle is %d, and must be from 0 to MaxConns (%d)", b.MinIdle, b.MaxConns)
	case b.MinConns < 0 || b.MinConns > b.MaxConns:
		return fmt.Errorf("wm: MinConns is %d, and must be from 0 to MaxConns (%d)", b.MinConns, b.MaxConns)
	}
	return nil
}
