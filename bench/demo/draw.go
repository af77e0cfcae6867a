package main

import (
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The figure's layout, in points.
const (
	figureWidth vg.Length = 900
	margin      vg.Length = 14
	scaleWidth  vg.Length = 36 // left of each panel
	panelGap    vg.Length = 14
	panelWidth            = (figureWidth - 2*margin - 2*scaleWidth - panelGap) / 2
	headHeight  vg.Length = 30 // the pools' names
	titleHeight vg.Length = 36 // above each chart
	namesHeight vg.Length = 14 // the phases' names, above the first
	footHeight  vg.Length = 32 // the time axis
)

var (
	shade    = color.NRGBA{0xf3, 0xf4, 0xf6, 0xff}
	hairline = color.NRGBA{0xe0, 0xe3, 0xe8, 0xff}
)

func figureHeight() vg.Length {
	height := headHeight + namesHeight + footHeight
	for _, ch := range charts() {
		height += titleHeight + ch.height
	}
	return height
}

func panelLeft(side int) vg.Length {
	return margin + scaleWidth + vg.Length(side)*(panelWidth+panelGap+scaleWidth)
}

func lettering(size vg.Length, c color.Color, align text.XAlignment) text.Style {
	return text.Style{
		Color: c, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		XAlign: align, Handler: plot.DefaultTextHandler,
	}
}

// drawFigure puts the charts one under the other, with a panel for each pool.
func (c comparison) drawFigure(dc draw.Canvas) {
	top := dc.Max.Y - headHeight
	for side, run := range c.runs {
		dc.FillText(lettering(18, ink, text.XCenter), vg.Point{X: panelLeft(side) + panelWidth/2, Y: top}, string(run.kind))
	}
	all := charts()
	for i, ch := range all {
		top -= titleHeight
		ch.drawTitle(dc, top+8)
		if i == 0 {
			top -= namesHeight
			c.drawPhaseNames(dc, top+4)
		}
		for side, p := range c.panels(ch) {
			if i == len(all)-1 {
				p.X.Tick.Marker = plot.TickerFunc(c.timeTicks)
			}
			area := vg.Rectangle{Min: vg.Point{X: panelLeft(side), Y: top - ch.height}, Max: vg.Point{X: panelLeft(side) + panelWidth, Y: top}}
			drawAround(dc, p, area)
			if ch.strip && c.runs[side].peak == nil {
				dc.SetColor(shade)
				dc.Fill(area.Path())
				dc.FillText(lettering(10, grey, text.XCenter), vg.Point{X: area.Min.X + panelWidth/2, Y: area.Min.Y + 5}, "none")
			}
		}
		top -= ch.height
	}
}

// drawAround draws p with its data in area and its axes outside, so that panels line up.
func drawAround(dc draw.Canvas, p *plot.Plot, area vg.Rectangle) {
	dc.Rectangle = area
	for range 2 { // the room for tick labels depends a little on the size
		data := p.DataCanvas(dc).Rectangle
		dc.Min, dc.Max = dc.Min.Add(area.Min.Sub(data.Min)), dc.Max.Add(area.Max.Sub(data.Max))
	}
	p.Draw(dc)
}

// drawTitle writes the title, and the legend on the same line.
func (ch chart) drawTitle(dc draw.Canvas, y vg.Length) {
	title, label := lettering(12.5, ink, text.XLeft), lettering(10.5, grey, text.XLeft)
	dc.FillText(title, vg.Point{X: panelLeft(0), Y: y}, ch.title)
	x := panelLeft(0) + title.Width(ch.title) + 20
	for _, s := range ch.series {
		swatch := dc
		swatch.Rectangle = vg.Rectangle{Min: vg.Point{X: x, Y: y}, Max: vg.Point{X: x + 16, Y: y + 8}}
		if s.look == filled && !ch.strip { // its thumbnail fills the lower half
			swatch.Max.Y += 7
		}
		s.line(nil, ch.strip).Thumbnail(&swatch)
		dc.FillText(label, vg.Point{X: x + 21, Y: y + 0.5}, s.name)
		x += 21 + label.Width(s.name) + 14
	}
}

func (c comparison) drawPhaseNames(dc draw.Canvas, y vg.Length) {
	for side := range c.runs {
		for p, during := range c.script.schedule {
			middle := vg.Length(during.from+during.to) / 2 / vg.Length(c.script.length())
			dc.FillText(lettering(10.5, ink, text.XCenter), vg.Point{X: panelLeft(side) + middle*panelWidth, Y: y}, p.name)
		}
	}
}

func (s series) line(points plotter.XYs, strip bool) *plotter.Line {
	line := &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: s.color, Width: 1.3}}
	switch {
	case strip:
		line.FillColor, line.Width = s.color, 0
	case s.look == filled:
		line.FillColor = color.NRGBA{s.color.R, s.color.G, s.color.B, 0x55}
	case s.look == dashed:
		line.Dashes, line.Width = []vg.Length{4, 2.5}, 1
	}
	return line
}

// newPanel returns a plot with a grid over its background, and no ticks.
func newPanel(background ...plot.Plotter) *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	p.Add(append(background, &plotter.Grid{Horizontal: draw.LineStyle{Color: hairline, Width: 0.6}})...)
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Color, axis.Padding, axis.Tick.Length = color.Transparent, 0, 3
		axis.Tick.Color, axis.Tick.Marker = color.Transparent, plot.ConstantTicks{}
		axis.Tick.Label.Font, axis.Tick.Label.Color = lettering(10, grey, 0).Font, grey
	}
	return p
}

// panels returns a chart's plot for each pool.
func (c comparison) panels(ch chart) (panels [2]*plot.Plot) {
	highest := 1.0
	for side, run := range c.runs {
		p := newPanel(phaseBands{c.script})
		for _, s := range ch.series {
			for _, points := range s.stretches(run, c.script.length(), ch.strip) {
				p.Add(s.line(points, ch.strip))
			}
		}
		panels[side], highest = p, max(highest, p.Y.Max)
	}
	for _, p := range panels {
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, c.script.length().Seconds(), 0, highest
		if !ch.strip {
			p.Y.Max, p.Y.Tick.Marker = 1.06*highest, plot.TickerFunc(roundTicks)
		}
	}
	return panels
}

// roundTicks marks at most five whole, round values from 0.
func roundTicks(_, highest float64) (ticks []plot.Tick) {
	step := 1.0
	for i := 0; highest/step >= 5; i++ {
		step = []float64{2, 4, 5, 10}[i%4] * math.Pow10(i/4)
	}
	for v := 0.0; v <= highest; v += step {
		ticks = append(ticks, plot.Tick{Value: v, Label: fmt.Sprint(v)})
	}
	return ticks
}

func (c comparison) timeTicks(_, _ float64) []plot.Tick {
	ticks := []plot.Tick{{Label: "0"}}
	for _, during := range c.script.schedule {
		ticks = append(ticks, plot.Tick{Value: during.to.Seconds(), Label: fmt.Sprintf("%g s", during.to.Seconds())})
	}
	return ticks
}

// phaseBands shades every other phase.
type phaseBands struct{ script script }

func (b phaseBands) Plot(dc draw.Canvas, p *plot.Plot) {
	x, _ := p.Transforms(&dc)
	shaded := true
	for _, during := range b.script.schedule {
		if shaded {
			dc.SetColor(shade)
			dc.Fill(vg.Rectangle{
				Min: vg.Point{X: x(during.from.Seconds()), Y: dc.Min.Y},
				Max: vg.Point{X: x(during.to.Seconds()), Y: dc.Max.Y},
			}.Path())
		}
		shaded = !shaded
	}
}
