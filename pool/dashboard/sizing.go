package dashboard

import (
	"fmt"

	"github.com/tidemark-pool/tidemark/pool"
)

// A sizing is the limit that the observed peaks call for.
type sizing struct {
	Size    int    `json:"size"` // zero if the peaks do not tell
	Summary string `json:"summary"`
}

// size takes the history outside faults as one point. It suggests nothing that the diagnosis advises against.
func size(c *condition, found diagnosis, whole point) sizing {
	peakActive, peakDemand := max(whole.Active, c.ActiveConnections), max(whole.demand, demandOf(&c.Stats))
	var s sizing
	switch {
	case !found.Cause.allowsSizing():
		return sizing{Summary: "No limit is suggested until this is over."}
	case peakDemand > peakActive:
		// A queue also grows behind a slow server, so its length is only a bound.
		s = sizing{peakDemand, fmt.Sprintf("Up to %s wanted a connection at once, so the peaks call for a limit of up to %s. "+
			"Far fewer may do, since a queue builds up: raise it in steps.", counted(peakDemand, "caller"), grouped(peakDemand))}
	case peakActive > 0:
		n := c.controller().WarmSize(peakActive)
		s = sizing{n, fmt.Sprintf("The peak of %s in use calls for a limit of %s, which keeps it under the high mark of %v%%.",
			grouped(peakActive), grouped(n), c.highMark())}
	default:
		return sizing{Summary: "Too little use has been seen to suggest a limit."}
	}
	if whole.byPriority[pool.Low].Waits > 0 {
		s.Summary += " That includes background work, which fills any limit to the high mark."
	}
	if s.Size > c.MaxCapacity {
		s.Summary += fmt.Sprintf(" MaxCapacity allows %s.", grouped(c.MaxCapacity))
	}
	return s
}
