package sched

// A Mutex stands in for sync.Mutex. Any of the threads that wait may get it next.
type Mutex struct {
	locked bool
}

func (m *Mutex) holds() bool { return !m.locked }

// Lock blocks until the thread has the mutex.
func (m *Mutex) Lock() {
	live.await(m)
	m.locked = true
	live.locks++
	live.current.locked++
}

// Unlock is no step: nothing that another thread can do before it could not be done after.
func (m *Mutex) Unlock() {
	if !m.locked {
		Failf("unlock of an unlocked mutex")
	}
	m.locked = false
	live.current.locked--
}

// Locks returns how often any mutex has been taken in this run.
func Locks() int { return live.locks }

// Locked reports whether the thread holds a mutex.
func Locked() bool { return live.current.locked > 0 }

// A Pool stands in for sync.Pool. It always reuses, and at once, which is the
// worst case for anyone who still has a pointer to the item.
type Pool struct {
	New   func() any
	items []any
}

// Get returns the item put last.
func (p *Pool) Get() (item any) {
	if n := len(p.items) - 1; n >= 0 {
		item, p.items = p.items[n], p.items[:n]
	} else if p.New != nil {
		item = p.New()
	}
	return item
}

// Put keeps item.
func (p *Pool) Put(item any) { p.items = append(p.items, item) }
