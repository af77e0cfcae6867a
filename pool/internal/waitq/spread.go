package waitq

import "time"

// TestUnevenWork covers each of these.
const (
	// A spread covers about this many calls. With fewer, even work would at times look uneven.
	spreadSamples = 128
	// A short try lasts this share of a usual call.
	shortShare = 0.5
	// Work is uneven if short tries would finish this many times as many calls. The figure is 1 for
	// exponential times and for lognormal ones with a σ of 1, and 2 with a σ of 1.5.
	unevenGain = 1.4
)

// A spread tells whether a few long calls take most of a class's time. Order of arrival leaves each
// caller of an overloaded class only a short try, and then fails fewer than newest first would.
type spread struct {
	// whole is the cost of the calls that had ample time. short is what all
	// would have cost in short tries, with a dial for each that was cut off.
	whole, short cost
}

// noteWhole records a call that had ample time.
func (s *spread) noteWhole(held time.Duration, finished bool) {
	s.whole.fade(spreadSamples)
	s.whole.add(held, finished)
}

// noteTry records any call.
func (s *spread) noteTry(held, dialTime time.Duration, finished bool) {
	if s.whole.finished < 1 {
		return
	}
	s.short.fade(spreadSamples)
	if try := s.shortTry(); finished && held < try {
		s.short.add(held, true)
	} else {
		s.short.add(min(held, try)+dialTime, false)
	}
}

func (s *spread) shortTry() time.Duration {
	return time.Duration(shortShare * s.whole.spent / s.whole.finished)
}

func (s *spread) uneven() bool {
	known := s.whole.finished >= samplesKept && s.short.finished > 0
	return known && s.whole.exceeds(unevenGain*s.short.spent/s.short.finished)
}
