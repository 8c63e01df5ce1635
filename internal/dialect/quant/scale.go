package quant

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Range is an interval of real numbers.
type Range struct {
	Min float64 `json:"min"`
	Max float64 `json:"max"`
}

// Union returns the least range that holds both.
func (r Range) Union(other Range) Range { return Range{min(r.Min, other.Min), max(r.Max, other.Max)} }

// WithZero widens the range to hold zero, which every quantized type represents exactly.
func (r Range) WithZero() Range { return r.Union(Range{}) }

// Reach returns the greatest magnitude in the range.
func (r Range) Reach() float64 { return max(math.Abs(r.Min), math.Abs(r.Max)) }

// Symmetric widens the range to be even about zero.
func (r Range) Symmetric() Range { return Range{-r.Reach(), r.Reach()} }

// Finite reports whether both ends are numbers.
func (r Range) Finite() bool { return r.Reach() <= math.MaxFloat32 }

// LeastWidth is the width below which a range is widened, so that a dead channel still gets a valid scale.
const LeastWidth = 1e-6

// Lively widens a range that is narrower than LeastWidth.
func (r Range) Lively() Range {
	if r.Max-r.Min > LeastWidth {
		return r
	}
	return r.Union(Range{-LeastWidth / 2, LeastWidth / 2})
}

// Grid is the set of integers that stand for a range.
type Grid struct {
	Storage  tensor.DType
	Min, Max int64
}

// Full returns every value of an integer type.
func Full(storage tensor.DType) Grid {
	least, greatest := storage.Range()
	return Grid{storage, least, greatest}
}

// Narrow leaves out the least value, so that a signed grid is even about zero.
func Narrow(storage tensor.DType) Grid {
	grid := Full(storage)
	grid.Min++
	return grid
}

// GridOf returns the integers that a type uses.
func GridOf(t ir.QuantType) Grid { return Grid{t.Storage, t.Min, t.Max} }

// Type returns the type with the given scales along an axis, or one scale if axis is ir.PerTensor. nil zeros are all 0.
func (g Grid) Type(axis int, scales []float64, zeros []int64) ir.QuantType {
	if zeros == nil {
		zeros = make([]int64, len(scales))
	}
	t := ir.QuantPerAxis(g.Storage, axis, scales, zeros)
	t.Min, t.Max = g.Min, g.Max
	return t
}

// Fit returns the type that spreads the grid over each range, moved as little as makes zero exact.
func (g Grid) Fit(axis int, ranges ...Range) ir.QuantType {
	scales, zeros := make([]float64, len(ranges)), make([]int64, len(ranges))
	least, greatest := float64(g.Min), float64(g.Max)
	for i, r := range ranges {
		if scales[i], zeros[i] = 1, g.Min; r.Max <= r.Min {
			continue
		}
		scale := (r.Max - r.Min) / (greatest - least)
		// Either end gives the zero point. The one with the smaller terms has the smaller rounding error.
		zero := greatest - r.Max/scale
		if math.Abs(least)+math.Abs(r.Min/scale) < math.Abs(greatest)+math.Abs(r.Max/scale) {
			zero = least - r.Min/scale
		}
		scales[i], zeros[i] = scale, int64(math.Round(min(max(zero, least), greatest)))
	}
	return g.Type(axis, scales, zeros)
}

// FitSymmetric returns the type with zero point 0 whose greatest integer reaches the far end of each range.
func (g Grid) FitSymmetric(axis int, ranges ...Range) ir.QuantType {
	scales := make([]float64, len(ranges))
	for i, r := range ranges {
		scales[i] = r.Lively().Reach() / float64(g.Max)
	}
	return g.Type(axis, scales, nil)
}

// FitFloat32 is like Fit for one range, with every step in float32 as in TFLite's first quantizer.
func (g Grid) FitFloat32(r Range) ir.QuantType {
	scale := (float32(r.Max) - float32(r.Min)) / float32(g.Max-g.Min)
	zero := math.Round(float64(float32(g.Min) - float32(r.Min)/scale))
	return g.Type(ir.PerTensor, []float64{float64(scale)}, []int64{min(max(int64(zero), g.Min), g.Max)})
}

// Span returns the real numbers that a per-tensor type reaches.
func Span(t ir.QuantType) Range {
	return Range{t.Scale() * float64(t.Min-t.Zero()), t.Scale() * float64(t.Max-t.Zero())}
}

// Signed returns the signed type that stands for the same real numbers as an unsigned one.
func Signed(t ir.QuantType) ir.QuantType {
	signed := map[tensor.DType]tensor.DType{tensor.Uint4: tensor.Int4, tensor.Uint8: tensor.Int8, tensor.Uint16: tensor.Int16}
	if storage, ok := signed[t.Storage]; ok {
		return Restored(t, storage)
	}
	return t
}

// Restored returns the type in another storage of the same width, with the zero points moved to match.
func Restored(t ir.QuantType, storage tensor.DType) ir.QuantType {
	shift := Full(storage).Min - Full(t.Storage).Min
	zeros := slices.Clone(t.Zeros())
	for i := range zeros {
		zeros[i] += shift
	}
	return Grid{storage, t.Min + shift, t.Max + shift}.Type(t.Axis, t.Scales(), zeros)
}

// Bias returns the type of a sum of products of input and weights, which has its channels along the given axis.
func Bias(storage tensor.DType, axis int, input, weights ir.QuantType) ir.QuantType {
	x, w := input.Scales(), weights.Scales()
	scales := make([]float64, max(len(x), len(w)))
	for i := range scales {
		scales[i] = x[i%len(x)] * w[i%len(w)]
	}
	if len(scales) == 1 {
		axis = ir.PerTensor
	}
	return Full(storage).Type(axis, scales, nil)
}

// biasLimit leaves half of a 32-bit sum to the products.
const biasLimit = math.MaxInt32 / 2

// MakeRoomForBias widens each scale of the weights as far as it must for the bias to fit in 32 bits.
func MakeRoomForBias(weights ir.QuantType, inputScale float64, bias []float64) ir.QuantType {
	scales := slices.Clone(weights.Scales())
	for i, b := range bias {
		if scale := &scales[i%len(scales)]; math.Abs(b)/(*scale*inputScale) > biasLimit {
			*scale = math.Abs(b) / biasLimit / inputScale
		}
	}
	return GridOf(weights).Type(weights.Axis, scales, weights.Zeros())
}
