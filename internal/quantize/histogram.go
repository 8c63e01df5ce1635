package quantize

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/quant"
)

// bins is the size of a Histogram: half on each side of zero.
const bins = 2048

// leastExponent keeps the bins of a tensor of zeros within float32's range.
const leastExponent = -100

// Histogram counts values in equal bins about zero. The bins' width is a power of two that doubles as the values
// spread, so the counts do not depend on the order of the samples, and two histograms merge exactly.
type Histogram struct {
	// Exponent is the base-2 logarithm of a bin's width.
	Exponent int `json:"exponent"`
	// Counts is empty, or has 2048 entries of which the middle one starts at zero.
	Counts []int64 `json:"counts"`
}

// Edge returns the number at which bin i starts.
func (h *Histogram) Edge(i int) float64 { return math.Ldexp(float64(i-bins/2), h.Exponent) }

func (h *Histogram) centre(i int) float64 { return h.Edge(i) + math.Ldexp(0.5, h.Exponent) }

// Total returns the number of values counted.
func (h *Histogram) Total() int64 {
	var total int64
	for _, n := range h.Counts {
		total += n
	}
	return total
}

// add counts finite values that lie in r.
func (h *Histogram) add(values []float32, r quant.Range) {
	_, exponent := math.Frexp(r.Reach() / (bins / 2))
	if r.Reach() == 0 {
		exponent = leastExponent
	}
	h.widen(max(exponent, leastExponent))
	counts, perUnit := (*[bins]int64)(h.Counts), math.Ldexp(1, -h.Exponent)
	for _, x := range values {
		counts[uint(int(float64(x)*perUnit+bins/2))%bins]++
	}
}

func (h *Histogram) widen(exponent int) {
	switch {
	case len(h.Counts) == 0:
		h.Exponent, h.Counts = exponent, make([]int64, bins)
	case exponent > h.Exponent:
		narrow := *h
		h.Exponent, h.Counts = exponent, make([]int64, bins)
		h.merge(narrow)
	}
}

func (h *Histogram) merge(other Histogram) {
	if len(other.Counts) > 0 {
		h.widen(other.Exponent)
	}
	for i, n := range other.Counts {
		h.Counts[(i-bins/2)>>(h.Exponent-other.Exponent)+bins/2] += n
	}
}

// quantile returns the number below which the given share of the values lie.
func (h *Histogram) quantile(share float64) float64 {
	left := share * float64(h.Total())
	for i, n := range h.Counts {
		if n > 0 && left <= float64(n) {
			return h.Edge(i) + math.Ldexp(left/float64(n), h.Exponent)
		}
		left -= float64(n)
	}
	return h.Edge(bins)
}

// moments holds running sums over a histogram's bins, from which the error of clipping follows at once.
type moments struct {
	histogram           *Histogram
	count, sum, squares [bins + 1]float64
}

// momentsOf treats each value outside the domain as if it lay at the domain's end.
func momentsOf(h *Histogram, domain quant.Range) *moments {
	m := &moments{histogram: h}
	for i, count := range h.Counts {
		n, x := float64(count), min(max(h.centre(i), domain.Min), domain.Max)
		m.count[i+1], m.sum[i+1], m.squares[i+1] = m.count[i]+n, m.sum[i]+n*x, m.squares[i]+n*x*x
	}
	return m
}

func (m *moments) bin(x float64) int {
	return int(min(max(math.Round(math.Ldexp(x, -m.histogram.Exponent))+bins/2, 0), bins))
}

// distance returns the sum of (value − x)² over the bins from start up to end.
func (m *moments) distance(x float64, start, end int) float64 {
	return max(m.squares[end]-m.squares[start]-2*x*(m.sum[end]-m.sum[start])+x*x*(m.count[end]-m.count[start]), 0)
}

func (m *moments) below(x float64) float64 { return m.distance(x, 0, m.bin(x)) }

func (m *moments) above(x float64) float64 { return m.distance(x, m.bin(x), bins) }
