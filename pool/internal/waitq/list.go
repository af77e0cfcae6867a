package waitq

// A list is a doubly linked list of waiters, in their order of arrival. The links are in
// the waiters, so joining allocates nothing and leaving from the middle takes constant time.
type list[L any] struct{ oldest, newest *link[L] }

// A link is a waiter's place in one list.
type link[L any] struct {
	older, newer *link[L]
	list         *list[L] // nil unless it is in one
	waiter       *Waiter[L]
}

// first returns the oldest waiter, or nil.
func (l *list[L]) first() *Waiter[L] { return l.oldest.owner() }

// last returns the newest waiter, or nil.
func (l *list[L]) last() *Waiter[L] { return l.newest.owner() }

func (k *link[L]) owner() *Waiter[L] {
	if k == nil {
		return nil
	}
	return k.waiter
}

// push adds k as the newest, or as the oldest.
func (l *list[L]) push(k *link[L], asOldest bool) {
	k.list, k.older, k.newer = l, l.newest, nil
	if asOldest {
		k.older, k.newer = nil, l.oldest
	}
	*l.after(k.older), *l.before(k.newer) = k, k
}

func (k *link[L]) unlink() {
	*k.list.after(k.older), *k.list.before(k.newer) = k.newer, k.older
	k.list, k.older, k.newer = nil, nil, nil
}

// after returns the pointer to what follows k, where nil stands for the list's start.
func (l *list[L]) after(k *link[L]) **link[L] {
	if k == nil {
		return &l.oldest
	}
	return &k.newer
}

// before returns the pointer to what precedes k, where nil stands for the list's end.
func (l *list[L]) before(k *link[L]) **link[L] {
	if k == nil {
		return &l.newest
	}
	return &k.older
}
