package expiry

// MaxOutOfService is how many of a pool's open connections maintenance may take out
// of service at once, for a ping or a renewal: an eighth, or two of a small pool.
func MaxOutOfService(open int) int { return max(1, min(2, open/2), open/8) }

// Renewals is the line of connections, of type C, that are due to be replaced. It lets
// only a few be replaced at a time, since those opened together fall due together.
type Renewals[C any] struct {
	due      []C
	underWay int
}

// Add puts a connection in line.
func (r *Renewals[C]) Add(conn C) { r.due = append(r.due, conn) }

// Any reports whether a connection is in line.
func (r *Renewals[C]) Any() bool { return len(r.due) > 0 }

// Next returns the first connection in line, if another renewal may start. It stays first until Pop.
//
// With room under the limit a renewal takes nothing out of service, so a quarter of the
// pool may be renewed at once. A large pool with slow dials would not get round in time otherwise.
func (r *Renewals[C]) Next(open int, hasRoom bool) (conn C, ok bool) {
	atOnce := MaxOutOfService(open)
	if hasRoom {
		atOnce = max(atOnce, open/4)
	}
	if !r.Any() || r.underWay >= atOnce {
		return conn, false
	}
	return r.due[0], true
}

// Pop removes the first connection from the line.
func (r *Renewals[C]) Pop() {
	clear(r.due[:1])
	r.due = r.due[1:]
}

// DialBegan counts the dial for a replacement as a renewal under way, until DialEnded.
func (r *Renewals[C]) DialBegan() { r.underWay++ }

// DialEnded follows DialBegan, whether or not the dial worked.
func (r *Renewals[C]) DialEnded() { r.underWay-- }

// MakeWay records that a connection is being closed before its replacement is dialled,
// for want of room. That counts as a renewal under way, until StopMakingWay.
func (r *Renewals[C]) MakeWay(l *Life) {
	l.makingWay = true
	r.underWay++
}

// StopMakingWay reports whether the connection was making way. The pool calls it when
// the connection has closed, and also when it expires, so that one that is out on a long
// loan does not hold up the others.
func (r *Renewals[C]) StopMakingWay(l *Life) bool {
	if !l.makingWay {
		return false
	}
	l.makingWay = false
	r.underWay--
	return true
}
