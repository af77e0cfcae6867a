package expiry

import (
	"time"

	"github.com/tidemark-pool/tidemark/pool/internal/clock"
)

const (
	// Ticks come at least this often, and more often for a short heartbeat or leak threshold.
	// See TestTicksAreFrequentEnoughForEachSetting.
	longestTick       = time.Second
	shortestTick      = time.Millisecond
	ticksPerHeartbeat = 8
	ticksPerLeak      = 4
	// A loan that no tick sees counts as idle time, so ticks come several times within PingAfter.
	ticksPerPingAfter = 4

	// A tick this late means that the process or the machine was suspended, and that
	// the connections may have died meanwhile. See TestASuspensionCallsForARecheck.
	suspendedAfter = time.Second

	// Connections tend to break together, and each that does asks for a recheck of the
	// rest. So rechecks keep this far apart. See TestRechecksKeepApart.
	recheckPause = 250 * time.Millisecond
)

// Config holds the pool's settings that bear on maintenance. Only SweepPeriod is required.
type Config struct {
	SweepPeriod, MaxIdleTime, Heartbeat, LeakThreshold, PingAfter time.Duration
}

// A Schedule says when a pool's maintenance timer should tick, and what is due when it does.
type Schedule struct {
	cfg  Config
	tick time.Duration

	// Sweeps keep to a grid of SweepPeriod, and the connections are looked at exactly
	// MaxIdleTime before each. So a sweep knows which have been unused for that long.
	nextSweep, nextLook clock.Instant

	lastRecheck, nextRecheck clock.Instant
	wallSkew                 time.Duration // the wall clock less the monotonic one, when the timer was set
}

// NewSchedule returns the schedule of a pool that starts now.
func NewSchedule(cfg Config, now clock.Instant) Schedule {
	s := Schedule{cfg: cfg, tick: longestTick, nextSweep: clock.After(now, cfg.SweepPeriod), nextLook: clock.Never, nextRecheck: clock.Never}
	for _, tick := range []time.Duration{cfg.Heartbeat / ticksPerHeartbeat, cfg.LeakThreshold / ticksPerLeak} {
		if tick > 0 {
			s.tick = min(s.tick, max(tick, shortestTick))
		}
	}
	if cfg.PingAfter > 0 {
		s.tick = min(s.tick, max(cfg.PingAfter, longestTick)/ticksPerPingAfter)
	}
	if cfg.MaxIdleTime > 0 && s.nextSweep != clock.Never {
		s.nextLook = s.nextSweep - cfg.MaxIdleTime%cfg.SweepPeriod
	}
	return s
}

// NextTick returns when to call Tick. wall is the clock's Wall reading.
func (s *Schedule) NextTick(now clock.Instant, wall time.Duration) clock.Instant {
	// The timer stops while the pool is empty, and what fell due then had nothing to do.
	s.nextSweep = s.nextOnGrid(s.nextSweep, now-s.tick)
	s.nextLook = s.nextOnGrid(s.nextLook, now-s.tick)
	s.wallSkew = wall - now
	return max(now, min(s.nextSweep, s.nextLook, s.nextRecheck, now+s.tick))
}

// nextOnGrid returns the first of at, at+SweepPeriod, and so on, that is after now.
func (s *Schedule) nextOnGrid(at, now clock.Instant) clock.Instant {
	if at > now {
		return at
	}
	return clock.After(now-(now-at)%s.cfg.SweepPeriod, s.cfg.SweepPeriod)
}

// Due is the work of one tick.
type Due struct {
	// Recheck asks for a ping of every idle connection, through RequestRecheck.
	Recheck bool
	// LookAt is the time to give to every connection's [Usage.Look].
	LookAt clock.Instant
	// Sweep asks for the idle connections that have expired to be closed.
	Sweep bool
}

// Tick returns what is due at a tick that was planned for the given instant.
func (s *Schedule) Tick(planned, now clock.Instant, wall time.Duration) Due {
	due := Due{Recheck: now >= s.nextRecheck, LookAt: now, Sweep: now >= s.nextSweep}
	// A stopped process shows as a late timer, and a sleeping machine as a wall clock that jumped.
	if max(now, wall-s.wallSkew)-planned >= suspendedAfter {
		due.Recheck, s.lastRecheck = true, 0
	}
	if now >= s.nextLook {
		// A look that is only slightly late is dated on the grid. Otherwise the sweep would
		// find the connections just short of MaxIdleTime, and keep them a whole period more.
		s.nextLook = s.nextOnGrid(s.nextLook, now)
		if onGrid := s.nextLook - s.cfg.SweepPeriod; now-onGrid < s.cfg.MaxIdleTime/8+time.Millisecond {
			due.LookAt = onGrid
		}
	}
	s.nextSweep = s.nextOnGrid(s.nextSweep, now)
	return due
}

// RequestRecheck returns when all idle connections may be pinged. If that is now, the
// caller must do it. If it is later, the first tick from then on will ask again.
func (s *Schedule) RequestRecheck(now clock.Instant) clock.Instant {
	if allowed := s.lastRecheck + recheckPause; now < allowed {
		s.nextRecheck = allowed
		return allowed
	}
	s.lastRecheck, s.nextRecheck = now, clock.Never
	return now
}

// NeedsHeartbeat reports whether a connection that has been neither used nor pinged for
// the given time is due for a ping. It allows for two ticks: a use may be seen one tick
// late, and the ping must not wait for the next.
func (s *Schedule) NeedsHeartbeat(silentFor time.Duration) bool {
	return silentFor >= s.cfg.Heartbeat-s.cfg.Heartbeat/(ticksPerHeartbeat/2)
}
