package waitq

// A list is a doubly linked list, in order of arrival. The links are in the items, so
// joining allocates nothing and leaving from the middle takes constant time.
type list[T any] struct {
	oldest, newest *link[T]
	len            int
}

// A link is an item's membership of one list.
type link[T any] struct {
	older, newer *link[T]
	list         *list[T] // nil unless it is in one
	item         *T
}

// first returns the oldest item, or nil.
func (l *list[T]) first() *T { return l.oldest.get() }

// last returns the newest item, or nil.
func (l *list[T]) last() *T { return l.newest.get() }

func (k *link[T]) get() *T {
	if k == nil {
		return nil
	}
	return k.item
}

// push adds k as the newest, or as the oldest.
func (l *list[T]) push(k *link[T], asOldest bool) {
	k.list, k.older, k.newer = l, l.newest, nil
	if asOldest {
		k.older, k.newer = nil, l.oldest
	}
	*l.after(k.older), *l.before(k.newer) = k, k
	l.len++
}

func (k *link[T]) unlink() {
	*k.list.after(k.older), *k.list.before(k.newer) = k.newer, k.older
	k.list.len--
	k.list, k.older, k.newer = nil, nil, nil
}

// after returns the pointer to what follows k, where nil stands for the list's start.
func (l *list[T]) after(k *link[T]) **link[T] {
	if k == nil {
		return &l.oldest
	}
	return &k.newer
}

// before returns the pointer to what precedes k, where nil stands for the list's end.
func (l *list[T]) before(k *link[T]) **link[T] {
	if k == nil {
		return &l.newest
	}
	return &k.older
}
