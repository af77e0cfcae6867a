package wm

import "time"

const (
	// Demand comes and goes from one sample to the next. It counts as staying at
	// the high mark if it keeps coming back there within longestLull (TestBurstsBetweenSamplesWarmThePoolAndKeepItWarm).
	longestLull = 2 * time.Second
	// Steady load has rare peaks too, which should not grow the pool. So once a pool
	// has kept its size for steadyAfter, demand must spend steadySustain at the mark, or
	// else come three quarters of the way from the mark to 100%: to 95%, by default.
	steadyAfter   = time.Minute
	steadySustain = 2 * time.Second
)

// A pressure judges whether demand stays at the high mark. Warm has one for the
// pool's size, and Grow one for its limit.
type pressure struct {
	streak     streak // of high demand; a short lull does not end it
	high       bool   // demand was high at the last sample
	lastHigh   time.Time
	timeAtMark time.Duration // during the streak
}

// sustained takes in a sample, and says whether demand has stayed at the high mark of total.
// A sample with at most fewSpare connections unused counts towards Sustain even below the mark,
// but the answer is yes only in a sample that is at the mark.
func (p *pressure) sustained(o *observation, total, fewSpare int, sameSizeFor time.Duration) bool {
	if !p.high && o.since(p.lastHigh) > longestLull {
		p.streak, p.timeAtMark = streak{}, 0
	}
	atMark, spare := o.atHighMark(total), total-o.peakActive
	if p.high = o.peakActive >= 1 && (atMark || spare <= fewSpare); !p.high {
		return false
	}
	p.lastHigh = o.now
	lasted := p.streak.lasted(true, o.now, o.cfg.Sustain)
	if !atMark {
		return false
	}
	p.timeAtMark += min(o.elapsed, o.cfg.Interval)
	passingPeak := sameSizeFor >= steadyAfter && p.timeAtMark < steadySustain && spare > percentOf((100-o.cfg.HighMark)/4, total)
	return lasted && !passingPeak
}
