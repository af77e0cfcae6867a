package main

import (
	"image"
	"image/color"
	imagedraw "image/draw"
	"image/png"
	"io"
	"maps"
	"slices"

	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// writePicture writes the charts as a PNG. A palette makes it a third of the size.
func (c comparison) writePicture(w io.Writer) error {
	canvas := vgimg.NewWith(vgimg.UseWH(figureWidth, figureHeight()), vgimg.UseDPI(120))
	c.drawFigure(draw.New(canvas))
	full := canvas.Image()
	small := image.NewPaletted(full.Bounds(), commonestColours(full))
	imagedraw.Draw(small, small.Rect, full, image.Point{}, imagedraw.Src)
	return (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(w, small)
}

func commonestColours(img image.Image) color.Palette {
	pixels := map[color.Color]int{}
	for y := range img.Bounds().Dy() {
		for x := range img.Bounds().Dx() {
			pixels[img.At(x, y)]++
		}
	}
	colours := slices.SortedFunc(maps.Keys(pixels), func(a, b color.Color) int { return pixels[b] - pixels[a] })
	return colours[:min(len(colours), 256)]
}
