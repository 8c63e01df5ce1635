package tfl

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func (c call) poolWindow() (taps []int, window core.Window) {
	compose.WantRank("the input", c.in[0], 4)
	taps = []int{c.op.Int("filter_height"), c.op.Int("filter_width")}
	strides := []int{c.op.Int("stride_h"), c.op.Int("stride_w")}
	return taps, compose.Window(c.op.Str("padding"), compose.Spatial(c.in[0]), taps, strides, nil)
}

func maxPool(c call) *ir.Value {
	taps, window := c.poolWindow()
	return c.activateStored(compose.Pool(c.b, core.Max, c.in[0], taps, window))
}

func averagePool(c call) *ir.Value {
	taps, window := c.poolWindow()
	if !c.in[0].DType().IsInteger() {
		return c.activate(compose.AveragePool(c.b, c.in[0], taps, window))
	}
	// Ties are common and round away from zero, so the sum and the quotient must show them exactly.
	const roomInFloat32 = 1 << 22
	dtype := tensor.Float32
	if tensor.Shape(taps).Len() > roomInFloat32>>c.in[0].DType().Bits() {
		dtype = tensor.Float64
	}
	x := c.Convert(c.in[0], dtype)
	mean := c.Unary(core.RoundAway, c.Div(compose.Pool(c.b, core.Add, x, taps, window), compose.PoolCounts(c.b, x, taps, window)))
	return c.activateStored(c.Quantize(c.Convert(mean, tensor.Float32), c.Float(tensor.Float32, 1), c.Int(tensor.Int32, 0), c.outType()))
}

func l2Pool(c call) *ir.Value {
	taps, window := c.poolWindow()
	return c.activate(c.Unary(core.Sqrt, compose.AveragePool(c.b, square(c), taps, window)))
}

func localResponseNorm(c call) *ir.Value {
	return compose.LocalResponseNorm(c.b, c.in[0], c.op.Int("radius"), c.op.Float("bias"), c.op.Float("alpha"), c.op.Float("beta"))
}

func resizeNearest(c call) *ir.Value {
	return compose.ResizeNearest(c.b, c.in[0], c.ints(1), compose.SamplingOf(c.op))
}

func resizeBilinear(c call) *ir.Value {
	if c.in[0].DType().IsInteger() {
		return exactResizeBilinear(c)
	}
	return compose.Interpolate(c.b, c.in[0], c.ints(1), c.resizeSource())
}

// resizeSource places the pixels of signed images on TFLite's grid of 1/1024. That drifts by more than a step
// across a wide image, so the fast form must use it too.
func (c call) resizeSource() func(i, from, to int) float32 {
	s := compose.SamplingOf(c.op)
	if !c.op.Operand(0).DType().IsSigned() {
		return s.Source
	}
	return func(i, from, to int) float32 {
		if s.AlignCorners && to > 1 {
			from, to = from-1, to-1
		}
		step := (from<<10 + to/2) / to
		if s.HalfPixel {
			return float32(i*step+step/2-1<<9) / (1 << 10)
		}
		return float32(i*step) / (1 << 10)
	}
}

func exactResizeBilinear(c call) *ir.Value {
	x, size := c.in[0], c.ints(1)
	if x.DType().IsSigned() {
		smooth := compose.Interpolate(c.b, c.Convert(x, tensor.Float64), size, c.resizeSource())
		return c.Convert(c.Unary(core.RoundAway, smooth), x.DType())
	}
	// The order of the float32 operations decides how ties round.
	compose.CheckResize(c.b, x, size)
	x = c.Convert(x, tensor.Float32)
	rows, columns := c.neighbors(x, 1, size[0]), c.neighbors(x, 2, size[1])
	sum := c.Like(x, 0)
	for _, column := range columns {
		for _, row := range rows {
			corner := c.Gather(c.Gather(x, row.index, 1, 0), column.index, 2, 0)
			sum = c.Add(sum, c.Mul(c.Mul(corner, row.weight), column.weight))
		}
	}
	return c.Convert(c.Add(sum, c.Like(x, 0.5)), c.in[0].DType())
}

type neighbor struct{ index, weight *ir.Value }

// neighbors returns the source pixels before and after each resized one along an axis.
func (c call) neighbors(x *ir.Value, axis, to int) [2]neighbor {
	from, source := x.Shape()[axis], c.resizeSource()
	lower, upper, past := make([]int32, to), make([]int32, to), make([]float32, to)
	for i := range to {
		at := source(i, from, to)
		lower[i], upper[i] = int32(max(at, 0)), int32(min(math.Ceil(float64(at)), float64(from-1)))
		past[i] = at - float32(lower[i])
	}
	weight := compose.Along(c.b, c.Const(tensor.Of(past)), axis, 4)
	return [2]neighbor{{c.Const(tensor.Of(lower)), c.Sub(c.Like(x, 1), weight)}, {c.Const(tensor.Of(upper)), weight}}
}
