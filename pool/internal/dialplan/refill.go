package dialplan

import "github.com/tidemark-pool/tidemark/pool/internal/clock"

// MayDialAhead reports whether a dial that no caller waits for may start. While
// dials are failing, only one at a time may.
func (p *Planner) MayDialAhead(room int) bool {
	return room > 0 && (p.Err() == nil || len(p.inFlight) == 0)
}

// HasMinimum reports whether there is ever anything to refill.
func (p *Planner) HasMinimum() bool { return p.MinConns > 0 || p.MinIdle > 0 }

// BelowMinConns reports whether the open connections and the dials in flight are too few.
func (p *Planner) BelowMinConns(open int) bool { return open+len(p.inFlight) < p.MinConns }

// MostInUse returns how many connections can be in use before MinIdle calls for
// another dial. Dials in flight count as idle connections.
func (p *Planner) MostInUse(open int) int { return open + len(p.inFlight) - p.MinIdle }

// RefillAt returns the instant before which there is to be no refill.
func (p *Planner) RefillAt() clock.Instant { return p.refillAt }

// PostponeRefill stops refilling for Config.RefillPause. A dial that ends an outage lifts that.
func (p *Planner) PostponeRefill(now clock.Instant) { p.refillAt = clock.After(now, p.RefillPause) }
