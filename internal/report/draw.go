package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/quantize"
)

// The graph's measures, in pixels. page.css has the same row height.
const (
	rowHeight, margin         = 24, 12
	laneWidth, widestGraph    = 14, 200
	histogramBins, tallestBin = 96, 100
)

// graph runs down the side of the table, with a dot in each row. A result keeps its lane until its last reader.
type graph struct {
	Width, Height float64
	Nodes         []node
}

// node has the path of the edges that leave it.
type node struct {
	X, Y  float64
	Edges string
}

func layOut(rows []*row) graph {
	var busyUntil []int
	lanes := make([]int, len(rows))
	for i, row := range rows {
		if lanes[i] = slices.IndexFunc(busyUntil, func(last int) bool { return last <= i }); lanes[i] < 0 {
			lanes[i], busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[lanes[i]] = slices.Max(append([]int{i}, row.To...))
	}
	spacing := min(laneWidth, widestGraph/float64(max(len(busyUntil), 1)))
	g := graph{Width: math.Ceil(2*margin + spacing*float64(len(busyUntil)-1)), Height: float64(rowHeight * len(rows))}
	for i, lane := range lanes {
		g.Nodes = append(g.Nodes, node{X: math.Round(margin + spacing*float64(lane)), Y: rowHeight * (float64(i) + 0.5)})
	}
	for i, row := range rows {
		var path strings.Builder
		from := &g.Nodes[i]
		for _, reader := range row.To {
			to := g.Nodes[reader]
			bend := to.Y - rowHeight/2
			fmt.Fprintf(&path, "M%g %gV%gC%[1]g %[4]g %[5]g %[4]g %[5]g %[6]g", from.X, from.Y, to.Y-rowHeight, bend, to.X, to.Y)
		}
		from.Edges = path.String()
	}
	return g
}

// histogram is drawn in a box of histogramBins by tallestBin, on a logarithmic scale so that outliers show.
type histogram struct {
	Path string
	// Span is what the box covers. Start and Width place the chosen range in it.
	Span         quant.Range
	Start, Width float64
	Clipped      float64
}

func histogramOf(layer quantize.Layer) *histogram {
	if layer.Histogram == nil || layer.Seen == nil {
		return nil
	}
	h := &histogram{Span: *layer.Seen, Clipped: layer.Clipped}
	if layer.Chosen != nil {
		h.Span = h.Span.Union(*layer.Chosen)
	}
	place := func(x float64) float64 {
		return histogramBins * min(max((x-h.Span.Min)/max(h.Span.Max-h.Span.Min, 1e-300), 0), 1)
	}
	if layer.Chosen != nil {
		h.Start = math.Round(10*place(layer.Chosen.Min)) / 10
		h.Width = math.Round(10*(place(layer.Chosen.Max)-h.Start)) / 10
	}
	// Each measured bin is spread over the drawn ones that it overlaps, or the drawing would have a comb's teeth.
	var counts [histogramBins]float64
	for i, n := range layer.Histogram.Counts {
		low, high := place(layer.Histogram.Edge(i)), place(layer.Histogram.Edge(i+1))
		if low == high {
			counts[min(int(low), histogramBins-1)] += float64(n)
		}
		for bin := math.Floor(low); bin < high && low < high; bin++ {
			counts[int(bin)] += float64(n) * (min(high, bin+1) - max(low, bin)) / (high - low)
		}
	}
	var path strings.Builder
	tallest := math.Log1p(max(slices.Max(counts[:]), 1))
	for _, n := range counts {
		fmt.Fprintf(&path, "V%.0fh1", tallestBin*(1-math.Log1p(n)/tallest))
	}
	h.Path = fmt.Sprintf("M0 %d%sV%[1]dz", tallestBin, path.String())
	return h
}
