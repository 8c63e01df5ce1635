package compose

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Reduce combines the entries along the axes, which may repeat, and drops those axes unless keep is set.
func Reduce(b *core.Builder, combine core.Kind, x *ir.Value, axes []int, keep bool) *ir.Value {
	if x.Rank() == 0 {
		return x
	}
	result := b.Reduce(combine, x, axes...)
	if keep || len(axes) == 0 {
		return result
	}
	return Squeeze(b, result, axes...)
}

// Mean is like Reduce for the average. That of integers rounds toward zero.
func Mean(b *core.Builder, x *ir.Value, axes []int, keep bool) *ir.Value {
	if x.DType().IsInteger() {
		sum := Reduce(b, core.Add, b.Convert(x, tensor.Int64), axes, keep)
		return b.Convert(b.Div(sum, b.Int(tensor.Int64, max(Terms(x, sum), 1))), x.DType())
	}
	sum := Reduce(b, core.Add, x, axes, keep)
	return b.Mul(sum, b.Like(x, 1/float64(Terms(x, sum))))
}

// Terms returns how many elements of x went into each element of its reduction.
func Terms(x, reduced *ir.Value) int { return x.Shape().Len() / max(reduced.Shape().Len(), 1) }

// ArgReduce returns the index of the first core.Max or core.Min along an axis, which it drops.
func ArgReduce(b *core.Builder, combine core.Kind, x *ir.Value, axis int, dtype tensor.DType) *ir.Value {
	return b.Convert(Squeeze(b, b.ArgReduce(combine, x, axis), axis), dtype)
}

// Cumulate returns running sums (core.Add) or products (core.Mul). An exclusive one leaves each entry itself out.
func Cumulate(b *core.Builder, combine core.Kind, x *ir.Value, axis int, exclusive, reverse bool) *ir.Value {
	if reverse {
		return b.Reverse(Cumulate(b, combine, b.Reverse(x, axis), axis, exclusive, false), axis)
	}
	if axis = core.Axis(x, axis); exclusive {
		low, high := make([]int, x.Rank()), make([]int, x.Rank())
		low[axis], high[axis] = 1, -1
		x = b.Pad(x, Identity(b, combine, x.DType()), low, high, nil)
	}
	return b.Scan(combine, x, axis)
}

// Identity returns the scalar that combine leaves its other operand unchanged by.
func Identity(b *core.Builder, combine core.Kind, dtype tensor.DType) *ir.Value {
	return b.Reshape(b.Reduce(combine, b.Const(tensor.New(dtype, 0)), 0))
}

// TopK returns the k greatest entries along the last axis, in order, and their int32 indices.
func TopK(b *core.Builder, x *ir.Value, k int) (values, indices *ir.Value) {
	last := core.Axis(x, -1)
	indices = b.ArgSortFirst(x, true, k)
	return b.Gather(x, indices, last, last), indices
}

// SegmentReduce combines, into each of count rows that start as the scalar empty, the entries of x whose id is
// that row's number. The ids' shape starts x's. An entry with a negative id is dropped.
func SegmentReduce(b *core.Builder, combine core.Kind, x, ids, empty *ir.Value, count int) *ir.Value {
	if ids.Rank() > x.Rank() || !x.Shape()[:ids.Rank()].Equal(ids.Shape()) || count < 0 {
		fail.With("%d segments with ids of shape %v do not suit shape %v", count, ids.Shape(), x.Shape())
	}
	row, n := x.Shape()[ids.Rank():], ids.Shape().Len()
	ids = b.Convert(b.Reshape(ids, n), tensor.Int64)
	// A spare first row takes what is dropped.
	rows := b.Max(b.Add(ids, b.Like(ids, 1)), b.Like(ids, 0))
	start := b.Broadcast(empty, slices.Concat([]int{count + 1}, row)...)
	return b.SliceAxis(b.Scatter(start, rows, b.Reshape(x, slices.Concat([]int{n}, row)...), combine), 0, 1, count)
}

// Bucketize returns, as int32, how many of the sorted boundaries each element has reached.
func Bucketize(b *core.Builder, x *ir.Value, boundaries []float64) *ir.Value {
	if !slices.IsSorted(boundaries) {
		fail.With("the boundaries are not sorted")
	}
	x = ExpandDims(b, b.Convert(x, tensor.Float64), -1)
	below := b.Binary(core.Less, x, b.Const(tensor.FromFloats(tensor.Float64, boundaries...)))
	return Reduce(b, core.Add, b.Convert(b.Unary(core.Not, below), tensor.Int32), []int{-1}, false)
}
