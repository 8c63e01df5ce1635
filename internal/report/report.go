// Package report writes one self-contained HTML page about a model.
package report

import (
	_ "embed" // for the page's parts
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/quern-ml/quern/internal/inspect"
	"github.com/quern-ml/quern/internal/quantize"
)

// Report is what the page shows. Steps and Comparison may be nil.
type Report struct {
	Title      string
	Summary    *inspect.Summary
	Steps      []Step
	Comparison *quantize.Comparison
}

// Step is a fused step of a run, with the names of the layers that it covers.
type Step struct {
	Kernel string
	Layers []string
	MS     float64
}

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style template.CSS
)

//go:embed page.js
var script template.JS

// page is a Report, laid out.
type page struct {
	Report
	Style  template.CSS
	Script template.JS
	Rows   []*row
	Graph  graph
	// MS is the time of a whole run, and Most holds the greatest value in each column.
	MS   float64
	Most struct{ Work, MS, Share float64 }
}

// row is one layer.
type row struct {
	inspect.Layer
	Index     int
	To        []int
	MS        float64
	Kernels   []string
	Fused     bool
	Error     *quantize.Layer
	Histogram *histogram
}

// Write writes the page.
func (r Report) Write(w io.Writer) error {
	p := &page{Report: r, Style: style, Script: script}
	byName := map[string][]*row{}
	for i, layer := range r.Summary.Layers {
		p.Rows = append(p.Rows, &row{Layer: layer, Index: i})
		byName[layer.Name] = append(byName[layer.Name], p.Rows[i])
		for _, from := range layer.From {
			p.Rows[from].To = append(p.Rows[from].To, i)
		}
	}
	for _, step := range r.Steps {
		p.addStep(step, byName)
	}
	if r.Comparison != nil {
		addErrors(r.Comparison.Layers, byName)
	}
	for _, row := range p.Rows {
		p.Most.Work, p.Most.MS, p.Most.Share = max(p.Most.Work, row.Work()), max(p.Most.MS, row.MS), max(p.Most.Share, row.Share())
	}
	p.Graph = layOut(p.Rows)
	return template.Must(template.New("").Funcs(template.FuncMap{
		"amount":       inspect.Amount,
		"bytes":        func(n int) string { return inspect.Amount(int64(n), "B") },
		"decibels":     func(relative float64) string { return fmt.Sprintf("%.1f dB", quantize.Decibels(relative)) },
		"percent":      func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
		"of":           func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1e-300)) },
		"clipped":      func(share float64) string { return fmt.Sprintf("%.2f%%", 100*share) },
		"microseconds": func(ms float64) string { return fmt.Sprintf("%.1f", 1000*ms) },
		"join":         strings.Join,
	}).Parse(pageText)).Execute(w, p)
}

// addStep shares a step's time among its layers, by their multiply-adds or else evenly.
func (p *page) addStep(step Step, byName map[string][]*row) {
	var rows []*row
	var work float64
	seen := map[string]bool{}
	for _, name := range step.Layers {
		for _, row := range byName[name] {
			if !seen[name] && row.Op != inspect.Input {
				rows, work = append(rows, row), work+row.Work()
			}
		}
		seen[name] = true
	}
	for _, row := range rows {
		if work > 0 {
			row.MS += step.MS * row.Work() / work
		} else {
			row.MS += step.MS / float64(len(rows))
		}
		row.Kernels, row.Fused = append(row.Kernels, step.Kernel), row.Fused || len(rows) > 1
	}
	p.MS += step.MS
}

// addErrors takes the most harmful first, so that a layer with several results shows its worst.
func addErrors(layers []quantize.Layer, byName map[string][]*row) {
	for i, layer := range layers {
		if rows := byName[layer.Name]; len(rows) > 0 {
			rows[0].Error, rows[0].Histogram = &layers[i], histogramOf(layer)
			byName[layer.Name] = rows[1:]
		}
	}
}

func (r *row) Work() float64 { return float64(r.MultiplyAdds) }

func (r *row) Share() float64 {
	if r.Error == nil {
		return 0
	}
	return r.Error.Share
}

// ShortName is the first of the names that a converter joined when it fused layers.
func (r *row) ShortName() string {
	first, _, _ := strings.Cut(r.Name, ";")
	return first
}
