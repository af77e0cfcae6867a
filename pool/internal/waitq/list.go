package waitq

// A list is a doubly linked list of waiters. The links are in the waiters, so
// joining allocates nothing and leaving from the middle takes constant time.
type list[L any] struct{ oldest, newest *Waiter[L] }

func (l *list[L]) pushNewest(w *Waiter[L]) { l.insert(l.newest, w, nil) }

func (l *list[L]) pushOldest(w *Waiter[L]) { l.insert(nil, w, l.oldest) }

// insert puts w between two neighbours, of which nil stands for the list's end.
func (l *list[L]) insert(older, w, newer *Waiter[L]) {
	w.list, w.older, w.newer = l, older, newer
	*l.linkAfter(older), *l.linkBefore(newer) = w, w
}

func (l *list[L]) remove(w *Waiter[L]) {
	*l.linkAfter(w.older), *l.linkBefore(w.newer) = w.newer, w.older
	w.list, w.older, w.newer = nil, nil, nil
}

func (l *list[L]) linkAfter(w *Waiter[L]) **Waiter[L] {
	if w == nil {
		return &l.oldest
	}
	return &w.newer
}

func (l *list[L]) linkBefore(w *Waiter[L]) **Waiter[L] {
	if w == nil {
		return &l.newest
	}
	return &w.older
}
