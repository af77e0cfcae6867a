package wm

import "time"

// A streak times an unbroken run of samples in which some condition held.
type streak struct{ began time.Time }

// lasted extends the streak if the condition holds, and ends it if not. It says
// whether the streak is then at least d long.
func (s *streak) lasted(holds bool, now time.Time, d time.Duration) bool {
	if !holds {
		s.began = time.Time{}
		return false
	}
	if s.began.IsZero() {
		s.began = now
	}
	return now.Sub(s.began) >= d
}
