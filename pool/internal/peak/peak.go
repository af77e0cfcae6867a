package peak

import "sync/atomic"

// A Reader is someone who has a period of their own.
type Reader int

// The readers of a pool's peaks.
const (
	User       Reader = iota // PeakWatermark, whose period begins with ResetPeak
	Controller               // the watermark controller, whose period is one sample

	Readers = 2
)

// A Max is a running maximum for each reader. One shared maximum would not do:
// a reader that began a new period would wipe out what the other had yet to read.
type Max struct{ highest [Readers]atomic.Int32 }

// Raise records a value. It writes nothing unless that is a new maximum.
func (m *Max) Raise(value int32) {
	for r := range m.highest {
		highest := &m.highest[r]
		for from := highest.Load(); from < value && !highest.CompareAndSwap(from, value); {
			from = highest.Load()
		}
	}
}

// Load returns the maximum of the reader's period so far.
func (m *Max) Load(r Reader) int { return int(m.highest[r].Load()) }

// Restart begins a new period for the reader, and returns the maximum of the one
// that ends, present value included.
//
// It zeroes the maximum before it asks for the present value. In the other order
// a rise between the two would be wiped out.
func (m *Max) Restart(r Reader, present func() int) int {
	ended := m.highest[r].Swap(0)
	m.Raise(int32(present()))
	return max(int(ended), m.Load(r))
}
