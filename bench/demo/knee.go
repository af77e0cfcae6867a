package main

import (
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// This file has the report's second figure: the limit against a simulated server's best size.

const kneeChartHeight, kneeFigureHeight = 130, 2*(titleHeight+kneeChartHeight) + footHeight

func (c comparison) drawKnee(dc draw.Canvas) {
	charts := []chart{
		{title: "Connections", series: []series{{name: "the server's best size", color: orange, look: filled}, {name: "limit", color: blue}}},
		{title: "Requests served a second", series: []series{{name: "fixed at 50", color: grey, look: dashed}, {name: "Tidemark", color: green}}},
	}
	top := dc.Max.Y
	for i, ch := range charts {
		top -= titleHeight
		ch.drawTitle(dc, top+8)
		p := newPanel()
		for j, s := range ch.series {
			var points plotter.XYs
			for _, m := range c.knee {
				values := [][]float64{{float64(m.Knee), float64(m.Limit)}, {m.ServedByFixed, m.Served}}
				points = append(points, plotter.XY{X: m.At.Seconds(), Y: values[i][j]})
			}
			p.Add(s.line(points, false))
		}
		p.Y.Min, p.Y.Max, p.Y.Tick.Marker = 0, 1.06*p.Y.Max, plot.TickerFunc(roundTicks)
		if i == len(charts)-1 {
			p.X.Tick.Marker = plot.TickerFunc(secondTicks)
		}
		drawAround(dc, p, vg.Rectangle{Min: vg.Point{X: panelLeft(0), Y: top - kneeChartHeight}, Max: vg.Point{X: figureWidth - margin, Y: top}})
		top -= kneeChartHeight
	}
}

func secondTicks(lowest, highest float64) []plot.Tick {
	ticks := roundTicks(lowest, highest)
	for i := range ticks {
		ticks[i].Label += " s"
	}
	return ticks
}
