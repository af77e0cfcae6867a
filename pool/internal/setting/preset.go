package setting

// Sizes are the sizes of a pool that depend on each other.
type Sizes struct{ MaxConns, MaxCapacity, MinIdle int }

// PaymentsSQL has the sizes of the preset for a database.
var PaymentsSQL = Sizes{MaxConns: 50, MaxCapacity: 100, MinIdle: 10}

// Fit returns the sizes in force for a configuration that began with those of a preset, and now has
// the given ones. What is still the preset's gives way to what the user has changed. The zero preset changes nothing.
//
// A preset leaves the field MaxCapacity at zero. If it filled that in, a user who lowers MaxConns
// could not be told from one who also sets the same capacity again.
func (preset Sizes) Fit(given Sizes) Sizes {
	if given.MaxConns <= 0 {
		return given
	}
	if given.MaxConns == preset.MaxConns {
		switch {
		case given.MaxCapacity == 0:
			given.MaxCapacity = max(preset.MaxCapacity, preset.MaxConns)
		case given.MaxCapacity > 0:
			given.MaxConns = min(given.MaxConns, given.MaxCapacity)
		}
	}
	if given.MinIdle == preset.MinIdle {
		given.MinIdle = min(given.MinIdle, given.MaxConns)
	}
	return given
}
