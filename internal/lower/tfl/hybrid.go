package tfl

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// hybridProduct multiplies floats by quantized weights as TFLite's dynamic-range kernels do:
// it quantizes each batch entry or matrix row to 8 bits, over that part's own range.
func (c call) hybridProduct(l layer) *ir.Value {
	l.w = c.signedWeights(l.w)
	scale, zero := c.dynamicRange(l)
	if l.window != nil && l.window.Spread == nil {
		// Padding first makes every sum cover all the taps, so that the zero point's share is the same everywhere.
		window := *l.window
		l.x = c.Pad(l.x, c.Like(l.x, 0), slices.Concat([]int{0}, window.Low, []int{0}), slices.Concat([]int{0}, window.High, []int{0}), nil)
		window.Low, window.High = nil, nil
		l.window = &window
	}
	l.x = c.Quantize(l.x, scale, c.Convert(zero, tensor.Int32), tensor.Int8)
	var sum *ir.Value
	if l.window != nil && l.window.Spread != nil {
		// The places of a transposed convolution meet different taps, so the zero point comes off first.
		l.x, l.w = c.Sub(c.Convert(l.x, tensor.Float32), zero), c.Convert(l.w, tensor.Float32)
		sum = c.multiply(l, core.Product{})
	} else if sum = c.Convert(c.multiply(l, core.Product{Sum: tensor.Int32}), tensor.Float32); l.asymmetric {
		sum = c.Sub(sum, c.Mul(zero, c.weightSums(l)))
	}
	return c.Mul(c.Mul(sum, scale), c.Convert(c.factors(weightScales(l.weights, sum)...), tensor.Float32))
}

// signedWeights allows for early converters, which marked symmetric int8 weights as uint8.
func (c call) signedWeights(w *ir.Value) *ir.Value {
	if known := w.Const(); known != nil && w.DType() == tensor.Uint8 {
		return c.sameBytes(known, tensor.Int8)
	}
	return c.Bitcast(c.widenInt4(w), tensor.Int8)
}

// dynamicRange returns the scale and the zero point, as floats, that fit the layer's input into int8.
func (c call) dynamicRange(l layer) (scale, zero *ir.Value) {
	x, axes := l.x, []int{-1}
	if l.window != nil {
		axes = []int{1, 2, 3}
	}
	zero = c.Like(x, 0)
	// A range of nothing gets any scale that is not 0.
	fit := func(span *ir.Value, steps float64) *ir.Value {
		return c.Max(c.Div(span, c.Like(x, steps)), c.Like(x, 0x1p-126))
	}
	if !l.asymmetric {
		return fit(c.Reduce(core.Max, c.Unary(core.Abs, x), axes...), 127), zero
	}
	least, greatest := c.Min(c.Reduce(core.Min, x, axes...), zero), c.Max(c.Reduce(core.Max, x, axes...), zero)
	scale = fit(c.Sub(greatest, least), 255)
	return scale, c.Unary(core.RoundAway, c.Sub(c.Like(x, -128), c.Div(least, scale)))
}

// weightSums returns what the layer's product gives for an input of ones.
func (c call) weightSums(l layer) *ir.Value {
	w, transposed := l.w, l.transposed
	if l.window != nil {
		w, transposed = c.Reshape(w, w.Shape()[0], -1), true
	}
	depth := w.Shape()[w.Rank()-2]
	if transposed {
		depth = w.Shape()[w.Rank()-1]
	}
	sums := c.MatMul(c.Broadcast(c.Like(w, 1), 1, depth), w, transposed, core.Product{Sum: tensor.Int32})
	if sums.Rank() == 2 {
		sums = compose.Squeeze(c.b, sums, 0)
	}
	return c.Convert(sums, tensor.Float32)
}
