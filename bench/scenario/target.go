package scenario

import "fmt"

// A Line is one measure of a scenario, with Tidemark's target for it, if any.
type Line struct {
	Measure
	least, most float64
	rivalOver   float64 // most is the rival's figure over this
}

func shown(m Measure) Line                        { return Line{Measure: m, most: never} }
func atMost(m Measure, most float64) Line         { return Line{Measure: m, most: most} }
func atLeast(m Measure, least float64) Line       { return Line{Measure: m, least: least, most: never} }
func between(m Measure, least, most float64) Line { return Line{Measure: m, least: least, most: most} }
func rivalOver(m Measure, divisor float64) Line   { return Line{Measure: m, rivalOver: divisor} }

// A Verdict says whether a target was met.
type Verdict string

// The verdicts.
const (
	NoTarget Verdict = ""
	Met      Verdict = "met"
	Missed   Verdict = "MISSED"
	NoRival  Verdict = "needs the rival"
)

// Judge returns the target in words, and whether ours met it. The rival's figures may be nil.
func (l Line) Judge(ours, rival Figures) (target string, verdict Verdict) {
	switch {
	case l.rivalOver > 0:
		target = fmt.Sprintf("<= 1/%.0f of the rival's", l.rivalOver)
		if rival == nil {
			return target, NoRival
		}
		l.most = rival[l.Measure] / l.rivalOver
	case l.least == 0 && l.most == never:
		return "", NoTarget
	case l.most == never:
		target = ">= " + l.Format(l.least)
	case l.least > 0:
		target = l.Format(l.least) + " to " + l.Format(l.most)
	case l.most == 0:
		target = l.Format(0)
	default:
		target = "<= " + l.Format(l.most)
	}
	if value, measured := ours[l.Measure]; measured && l.least <= value && value <= l.most {
		return target, Met
	}
	return target, Missed
}
