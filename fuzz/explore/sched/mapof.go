package sched

import "slices"

// A MapOf stands in for xsync.MapOf, whose order differs from run to run.
type MapOf[K comparable, V any] struct {
	keys   []K
	values map[K]V
}

// NewMapOf returns an empty map.
func NewMapOf[K comparable, V any]() *MapOf[K, V] { return &MapOf[K, V]{values: map[K]V{}} }

// Load returns the value for key.
func (m *MapOf[K, V]) Load(key K) (V, bool) {
	Step()
	value, ok := m.values[key]
	return value, ok
}

// Store sets the value for key.
func (m *MapOf[K, V]) Store(key K, value V) {
	if _, ok := m.Load(key); !ok {
		m.keys = append(m.keys, key)
	}
	m.values[key] = value
}

// Delete removes key.
func (m *MapOf[K, V]) Delete(key K) {
	Step()
	m.keys = slices.DeleteFunc(m.keys, func(k K) bool { return k == key })
	delete(m.values, key)
}

// Range visits the entries, oldest first.
func (m *MapOf[K, V]) Range(visit func(K, V) bool) {
	for _, key := range slices.Clone(m.keys) {
		if value, ok := m.Load(key); ok && !visit(key, value) {
			return
		}
	}
}

// Size returns the number of entries.
func (m *MapOf[K, V]) Size() int {
	Step()
	return len(m.keys)
}
