package stablehlo

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// expand rebuilds a core op that StableHLO lacks from those that it has. It returns nil for any other.
func expand(b *core.Builder, op *ir.Op) *ir.Value {
	in, dtype := op.Operands(), op.Result(0).DType()
	x, float := in[0], func(v *ir.Value) *ir.Value { return b.Convert(v, tensor.Float32) }
	rounded := func(steps *ir.Value, least, greatest int64) *ir.Value {
		return b.Convert(compose.Clamp(b, b.Add(b.Unary(core.RoundAway, steps), float(in[2])), float64(least), float64(greatest)), dtype)
	}
	switch op.Name() {
	case core.Quantize:
		least, greatest := dtype.Range()
		return rounded(b.Div(x, in[1]), least, greatest)
	case core.Requantize:
		return rounded(b.Mul(float(x), float(in[1])), int64(op.Int("min")), int64(op.Int("max")))
	case core.Dequantize:
		return b.Mul(b.Sub(float(x), float(in[2])), in[1])
	case core.Lookup:
		least, _ := x.DType().Range()
		return b.Gather(in[1], b.Sub(b.Convert(x, tensor.Int32), b.Int(tensor.Int32, int(least))), 0, 0)
	case core.Scan:
		axis, taps, low := op.Int("axis"), slices.Repeat([]int{1}, x.Rank()), make([]int, x.Rank())
		taps[axis], low[axis] = x.Shape()[axis], x.Shape()[axis]-1
		return b.ReduceWindow(op.Str("combine"), x, taps, core.Window{Low: low})
	case core.ArgReduce:
		axis := op.Int("axis")
		count := x.Shape()[axis]
		best := b.Binary(core.Equal, x, b.Reduce(op.Str("combine"), x, axis))
		return b.Reduce(core.Min, b.Select(best, compose.Along(b, b.Iota(dtype, count), axis, x.Rank()), b.Int(dtype, count-1)), axis)
	case core.MatMul, core.Conv:
		return centered(b, op)
	case core.Floor, core.Ceil, core.RoundAway, core.RoundEven, core.Real:
		if dtype.IsInteger() {
			return x
		}
	}
	return nil
}

// centered takes the zero points out of an integer product.
func centered(b *core.Builder, op *ir.Op) *ir.Value {
	x, w, dtype := op.Operand(0), op.Operand(1), op.Result(0).DType()
	if op.Int("x_zero") == 0 && op.Int("w_zero") == 0 && x.DType() == w.DType() {
		return nil
	}
	if op.Int("w_zero") == 0 && x.DType() == w.DType() {
		return corrected(b, op, x, w)
	}
	x, w = b.Sub(b.Convert(x, dtype), b.Int(dtype, op.Int("x_zero"))), b.Sub(b.Convert(w, dtype), b.Int(dtype, op.Int("w_zero")))
	if op.Is(core.Conv) {
		return b.Conv(x, w, core.WindowOf(op), core.Product{})
	}
	return b.MatMul(x, w, op.Bool("transposed"), core.Product{})
}

// corrected keeps the factors narrow: (x − z) × w is x × w − z × Σw, once x is padded with z.
func corrected(b *core.Builder, op *ir.Op, x, w *ir.Value) *ir.Value {
	p, zero := core.Product{Sum: op.Result(0).DType()}, b.Int(x.DType(), op.Int("x_zero"))
	if op.Is(core.MatMul) {
		product := func(x *ir.Value) *ir.Value { return b.MatMul(x, w, op.Bool("transposed"), p) }
		return b.Sub(product(x), product(b.Broadcast(zero, 1, x.Shape()[x.Rank()-1])))
	}
	window, around := core.WindowOf(op), func(list []int) []int { return slices.Concat([]int{0}, list, []int{0}) }
	for axis := range window.Spread {
		window.Spread[axis]--
	}
	x = b.Pad(x, zero, around(window.Low), around(window.High), around(window.Spread))
	totals := b.Reduce(core.Add, b.Convert(w, p.Sum), dims.Range(0, w.Rank())[1:]...)
	sums := b.Conv(x, w, core.Window{Strides: window.Strides, Dilations: window.Dilations}, p)
	return b.Sub(sums, b.Mul(b.Reshape(totals, -1), b.Convert(zero, p.Sum)))
}
