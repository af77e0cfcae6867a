package sim

import (
	"testing"
	"time"
)

// A Moment is the state of a run in [MovingKnee] at one time.
type Moment struct {
	At          time.Duration
	Knee, Limit int
	// These are requests served a second, by the controlled pool and by one fixed at its MaxConns.
	Served, ServedByFixed float64
}

// MovingKnee runs the payments preset against a server whose best size falls and rises again.
// The load needs 30 connections throughout. It takes about a second of real time.
func MovingKnee(t *testing.T) []Moment {
	t.Helper()
	z := scaled{size: 1, pace: 1, seed: 2000}
	s := z.payments(50).sends(z.rate(600, 130))
	s.stages = []stage{{knee: 48}, {from: z.at(25), knee: 14}, {from: z.at(60), knee: 24}, {from: z.at(95), knee: 48}}
	mine, fixed := s.run(t, controlled), s.run(t, fixedAt(s.maxConns))

	const smoothing = 2 * time.Second
	var moments []Moment
	for at := leadIn + smoothing; at < s.lasts; at += limitsEvery {
		moments = append(moments, Moment{
			At: at - leadIn - smoothing, Knee: s.stageAt(at).knee, Limit: mine.limits[at/limitsEvery][0],
			Served: mine.throughput(at-smoothing, at), ServedByFixed: fixed.throughput(at-smoothing, at),
		})
	}
	return moments
}
