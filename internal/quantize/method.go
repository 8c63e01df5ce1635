package quantize

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/tensor"
)

// Method is a way to choose a tensor's range from its statistics.
type Method string

// The methods. Auto also equalises channels and tunes the weights.
const (
	Auto            Method = "auto"
	MinMax          Method = "min-max"
	AverageMinMax   Method = "average-min-max"
	Percentile      Method = "percentile"
	MSE             Method = "mse"
	MSESymmetric    Method = "mse-symmetric"
	MSEMaxFrequency Method = "mse-max-frequency"
)

// Methods lists the methods.
var Methods = []Method{Auto, MinMax, AverageMinMax, Percentile, MSE, MSESymmetric, MSEMaxFrequency}

// DefaultPercentile is the share of values, in percent, that the Percentile method keeps below the top of the range.
const DefaultPercentile = 99.999

const (
	// candidates is the number of places that a search tries for each end of a range.
	candidates = 64
	// clippingWeight makes Auto clip less than the samples suggest: they show little of a tail, and large values count for more.
	clippingWeight = 2
	// wideHeadroom costs a 16-bit tensor little, and saves it from clipping on new data.
	wideHeadroom = 2
)

// rangeSearch chooses the range of one tensor.
type rangeSearch struct {
	*Tensor
	storage tensor.DType
	// domain holds the values that the tensor's users can tell apart.
	domain quant.Range
	// whole says that Auto must not clip.
	whole bool
}

func (s rangeSearch) choose(method Method, percentile float64) quant.Range {
	seen := clamped(s.Range(), s.domain)
	r := seen
	switch {
	case method == AverageMinMax:
		r = quant.Range{Min: s.SumOfMin / float64(s.Runs), Max: s.SumOfMax / float64(s.Runs)}
	case method == Auto:
		return clamped(s.auto(seen), s.domain)
	case method == MinMax || !s.resolved(seen):
	case method == Percentile:
		r = quant.Range{Min: s.Histogram.quantile(1 - percentile/100), Max: s.Histogram.quantile(percentile / 100)}
	case method == MSE:
		r = s.leastErrorOfAll(seen, 1)
	case method == MSESymmetric:
		r = s.leastErrorAbout(seen, (seen.Min+seen.Max)/2)
	case method == MSEMaxFrequency:
		r = s.leastErrorAbout(seen, s.Histogram.centre(slices.Index(s.Histogram.Counts, slices.Max(s.Histogram.Counts))))
	}
	return clamped(r, seen)
}

// resolved reports whether the histogram's bins are fine enough to search a range.
func (s rangeSearch) resolved(r quant.Range) bool {
	return r.Max-r.Min >= math.Ldexp(candidates, s.Histogram.Exponent)
}

func (s rangeSearch) auto(seen quant.Range) quant.Range {
	if s.storage == tensor.Int16 {
		return scaled(seen, wideHeadroom)
	}
	// New data overshoots the ends of a few values by more than those of many.
	overshoot := 1 + 2/math.Sqrt(float64(s.Histogram.Total()))
	if !s.whole && s.resolved(seen) {
		seen = s.leastErrorOfAll(seen, clippingWeight)
	}
	if overshoot < 1.02 {
		return seen
	}
	return scaled(seen, overshoot)
}

// rounding returns the summed squared error of rounding every value to the steps of a range.
func (s rangeSearch) rounding(m *moments, r quant.Range) float64 {
	if r = r.WithZero(); s.storage == tensor.Int16 {
		r = r.Symmetric()
	}
	step := (r.Max - r.Min) / float64(int(1)<<s.storage.Bits()-1)
	return m.count[bins] * step * step / 12
}

// leastErrorOfAll tries every pair of ends.
func (s rangeSearch) leastErrorOfAll(seen quant.Range, weight float64) quant.Range {
	m, best, least := momentsOf(&s.Histogram, s.domain), seen, math.Inf(1)
	full := seen.WithZero()
	var above [candidates + 1]float64
	for j := range above {
		above[j] = m.above(full.Max * float64(j) / candidates)
	}
	for i := candidates; i > 0; i-- {
		low := full.Min * float64(i) / candidates
		below := m.below(low)
		for j := candidates; j > 0; j-- {
			r := quant.Range{Min: low, Max: full.Max * float64(j) / candidates}
			if cost := s.rounding(m, r) + weight*(below+above[j]); cost < least {
				best, least = r, cost
			}
		}
	}
	return best
}

// leastErrorAbout tries the ranges that grow evenly from a centre.
func (s rangeSearch) leastErrorAbout(seen quant.Range, centre float64) quant.Range {
	m, best, least := momentsOf(&s.Histogram, s.domain), seen, math.Inf(1)
	for i := bins; i > 0; i-- {
		radius := max(seen.Max-centre, centre-seen.Min) * float64(i) / bins
		r := clamped(quant.Range{Min: centre - radius, Max: centre + radius}, seen)
		if cost := s.rounding(m, r) + m.below(r.Min) + m.above(r.Max); cost < least {
			best, least = r, cost
		}
	}
	return best
}

// clamped moves each end of r into the limits.
func clamped(r, limits quant.Range) quant.Range {
	return quant.Range{Min: min(max(r.Min, limits.Min), limits.Max), Max: max(min(r.Max, limits.Max), limits.Min)}
}

func scaled(r quant.Range, factor float64) quant.Range {
	r = r.WithZero()
	return quant.Range{Min: r.Min * factor, Max: r.Max * factor}
}

func width(r quant.Range) float64 { return max(r.Max, 0) - min(r.Min, 0) }
