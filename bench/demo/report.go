package main

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

//go:embed report.html
var reportSource string

var reportTemplate = template.Must(template.New("report").Parse(reportSource))

// writeReport writes a page that needs no other file. It says nothing of the server, not even its name.
func (c comparison) writeReport(w io.Writer) (err error) {
	page := struct {
		Summary, Notes, Watermarks string
		Figure, Knee               template.HTML
		Columns                    []column
		Rows                       []tableRow
	}{Summary: c.script.summary(), Notes: columnNotes, Watermarks: c.watermarks(), Columns: columns, Rows: c.table()}
	if page.Figure, err = svg(figureHeight(), c.drawFigure); err != nil {
		return err
	}
	if len(c.knee) > 0 {
		if page.Knee, err = svg(kneeFigureHeight, c.drawKnee); err != nil {
			return err
		}
	}
	return reportTemplate.Execute(w, page)
}

func svg(height vg.Length, drawOn func(draw.Canvas)) (template.HTML, error) {
	// The text is placed by its width, so another font would make it overlap.
	canvas := vgsvg.NewWith(vgsvg.UseWH(figureWidth, height), vgsvg.EmbedFonts(true))
	drawOn(draw.New(canvas))
	var file strings.Builder
	_, err := canvas.WriteTo(&file)
	_, element, _ := strings.Cut(file.String(), "<svg") // without the XML prolog
	return template.HTML("<svg" + element), err
}
