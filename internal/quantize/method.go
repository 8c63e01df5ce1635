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
	// clippingWeight makes Auto clip less than the squared error suggests, since large values count for more.
	clippingWeight = 2
	// tailLengths bounds how far Auto extends a range.
	tailLengths = 8
	// fewRuns is the number of samples below which their peaks say too little.
	fewRuns = 4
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
		m, full := momentsOf(&s.Histogram, s.domain), seen.WithZero()
		r = s.leastError(m, clipsBetween(0, full.Min, m.below), clipsBetween(0, full.Max, m.above))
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
	m, full := momentsOf(&s.Histogram, s.domain), seen.WithZero()
	ends := func(end, typical, limit float64, beyond func(float64) float64) []clip {
		if end == 0 {
			return []clip{{}}
		}
		// How far the samples' own peaks lie apart says how far those of new samples will go past them all.
		tail := max(math.Abs(end)-math.Abs(typical), 0) / math.Log(float64(s.Runs)+1)
		if s.Runs < fewRuns {
			tail = max(tail, math.Abs(end)/2/math.Log(m.count[bins]+2))
		}
		if end == limit {
			tail = 0
		}
		near, far := 0.0, math.Abs(end)+tailLengths*tail
		if s.whole || !s.resolved(seen) {
			near = math.Abs(end)
		}
		clips := clipsBetween(math.Copysign(near, end), math.Copysign(far, end), beyond)
		for i, c := range clips {
			past := math.Abs(c.end) - math.Abs(end)
			unseen := (tail-past)*(tail-past) + tail*tail
			if past > 0 {
				c.cost, unseen = 0, 2*tail*tail*math.Exp(-past/tail)
			} else if past == 0 {
				c.cost = 0
			}
			clips[i].cost = clippingWeight * (c.cost + unseen)
		}
		return clips
	}
	runs := float64(s.Runs)
	return s.leastError(m, ends(full.Min, min(s.SumOfMin/runs, 0), s.domain.Min, m.below), ends(full.Max, max(s.SumOfMax/runs, 0), s.domain.Max, m.above))
}

// rounding returns the summed squared error of rounding every value to the steps of a range.
func (s rangeSearch) rounding(m *moments, r quant.Range) float64 {
	if r = r.WithZero(); s.storage == tensor.Int16 {
		r = r.Symmetric()
	}
	step := (r.Max - r.Min) / float64(int(1)<<s.storage.Bits()-1)
	return m.count[bins] * step * step / 12
}

// clip is one place for an end of a range, with the summed squared error of the values beyond it.
type clip struct{ end, cost float64 }

func clipsBetween(near, far float64, beyond func(float64) float64) []clip {
	clips := make([]clip, candidates+1)
	for i := range clips {
		end := near + (far-near)*float64(i)/candidates
		clips[i] = clip{end, beyond(end)}
	}
	return clips
}

// leastError tries every pair of ends.
func (s rangeSearch) leastError(m *moments, lows, highs []clip) (best quant.Range) {
	least := math.Inf(1)
	for _, low := range lows {
		for _, high := range highs {
			r := quant.Range{Min: low.end, Max: high.end}
			if cost := s.rounding(m, r) + low.cost + high.cost; cost < least {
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
