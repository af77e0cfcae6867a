package pipeline

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestABoundFollowsTheServersClockAndNotOneSlowReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reading = serverTime(7_000_000) // years away from this machine's time
		var c serverClock
		exchange := func(took time.Duration) {
			sent := time.Now()
			time.Sleep(took)
			c.set(reading, reading, sent)
		}
		exchange(time.Millisecond)
		exchange(time.Second)
		time.Sleep(3 * time.Second)
		bound, passed := c.boundAt(time.Now(), limit)
		const allowed = 2*limit + 4*time.Millisecond
		if got := bound.sub(reading); got != 3*time.Second+allowed || time.Until(passed) != allowed+maxDrift {
			t.Errorf("the bound is %v after the reading, and has passed in %v", got, time.Until(passed))
		}
		time.Sleep(readingLasts)
		if !c.isStale() {
			t.Error("an old reading is still used")
		}
	})
}
