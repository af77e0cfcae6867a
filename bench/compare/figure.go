package compare

import "math"

// A margin says what is clearly more than a figure: so many times it, plus so much.
type margin struct{ times, plus float64 }

func (m margin) halved() margin { return margin{(1 + m.times) / 2, m.plus / 2} }

// A difference is not luck if its mean is at least this many standard errors.
const standardErrors = 3

// A figure is one measure of both pools, with an entry for each pair of runs.
type figure struct{ old, new []float64 }

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v / float64(len(values))
	}
	return sum
}

func (f figure) rise() float64 { return mean(f.new) - mean(f.old) }

func (f figure) swapped() figure { return figure{old: f.new, new: f.old} }

func (f figure) minus(other figure) (difference figure) {
	for i := range f.old {
		difference.old = append(difference.old, f.old[i]-other.old[i])
		difference.new = append(difference.new, f.new[i]-other.new[i])
	}
	return difference
}

// standardError is that of the rise. One pair gives no estimate, so for that it is zero.
func (f figure) standardError() float64 {
	n := float64(len(f.old))
	if n < 2 {
		return 0
	}
	rise, squares := f.rise(), 0.0
	for i := range f.old {
		deviation := f.new[i] - f.old[i] - rise
		squares += deviation * deviation
	}
	return math.Sqrt(squares / (n - 1) / n)
}

// rose reports whether the new pool's mean is beyond the margin, and not by luck.
func (f figure) rose(m margin) bool {
	return mean(f.new) > m.times*mean(f.old)+m.plus && f.rise() >= standardErrors*f.standardError()
}

func (f figure) fell(m margin) bool { return f.swapped().rose(m) }
