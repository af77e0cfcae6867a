package breaker

import (
	"cmp"
	"fmt"
	"time"
)

// Config tunes a breaker. Zero means the default, and a negative value is an error.
type Config struct {
	// Failures is how many failures in a row open the breaker. Default: 5.
	Failures int

	// Window is how long that streak must also have lasted, so that one blip that
	// fails many calls at once opens nothing. A streak starts anew after a gap of
	// more than five windows, or 10 s if that is longer. Default: 2 s.
	Window time.Duration

	// OpenFor is how long a breaker that failures opened stays open. Default: 1 s.
	OpenFor time.Duration

	// Probes is how many callers a half-open breaker admits at a time. Default: 3.
	Probes int

	// ProbeTimeout is how long a probe that has not reported keeps its place. Its
	// outcome still counts afterwards, or slow work could never close the breaker.
	// Default: 2 s.
	ProbeTimeout time.Duration
}

func (c Config) withDefaults() (Config, error) {
	err := cmp.Or(
		setDefault("Failures", &c.Failures, 5),
		setDefault("Window", &c.Window, 2*time.Second),
		setDefault("OpenFor", &c.OpenFor, time.Second),
		setDefault("Probes", &c.Probes, 3),
		setDefault("ProbeTimeout", &c.ProbeTimeout, 2*time.Second),
	)
	return c, err
}

// setDefault gives a zero field its default, and refuses a negative one.
func setDefault[N int | time.Duration](name string, field *N, fallback N) error {
	if *field < 0 {
		return fmt.Errorf("breaker: %s must not be negative, but is %v", name, *field)
	}
	*field = cmp.Or(*field, fallback)
	return nil
}

// endsStreak reports whether failures this far apart are unrelated.
func (c *Config) endsStreak(gap time.Duration) bool {
	return gap > 10*time.Second && gap/5 > c.Window
}
