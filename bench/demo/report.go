package main

import (
	_ "embed"
	"html/template"
	"io"
	"strings"

	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

//go:embed report.html
var reportSource string

var reportTemplate = template.Must(template.New("report").Parse(reportSource))

// writeReport writes a page that needs no other file. It says nothing of the server, not even its name.
func (c comparison) writeReport(w io.Writer) error {
	// The text is placed by its width, so another font would make it overlap.
	canvas := vgsvg.NewWith(vgsvg.UseWH(figureWidth, figureHeight()), vgsvg.EmbedFonts(true))
	c.drawFigure(draw.New(canvas))
	var file strings.Builder
	if _, err := canvas.WriteTo(&file); err != nil {
		return err
	}
	_, element, _ := strings.Cut(file.String(), "<svg") // without the XML prolog
	return reportTemplate.Execute(w, struct {
		Summary, Notes, Watermarks string
		Figure                     template.HTML
		Columns                    []column
		Rows                       []tableRow
	}{c.script.summary(), columnNotes, c.watermarks(), template.HTML("<svg" + element), columns, c.table()})
}
