package stablehlo

import (
	"slices"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
)

// ChannelsLast puts convolutions in the layout NHWC with HWIO filters, and moves the transposes that this takes towards the outputs.
func ChannelsLast(module *ir.Op) error {
	sink := func(b *ir.Builder, op *ir.Op) bool { return sinkTransposeOver(b, op, isWeight) }
	return rewrite.Apply(module, []rewrite.Pattern{
		{Root: "stablehlo.convolution", Rewrite: relayOut}, {Rewrite: sink}, {Root: transposeOp, Rewrite: mergeTransposes},
	})
}

// isWeight reports whether v is a constant or a broadcast of one.
func isWeight(v *ir.Value) bool {
	for v.From("stablehlo.broadcast_in_dim") != nil {
		v = v.Op().Operand(0)
	}
	_, ok := v.Dense()
	return ok
}

// transposed folds the transpose of a constant.
func transposed(b *ir.Builder, x *ir.Value, perm []int) *ir.Value {
	result := x.Tensor().WithShape(dims.Pick(x.Shape(), perm)...)
	switch value, ok := x.Dense(); {
	case slices.IsSorted(perm):
		return x
	case !ok || value.Type() != x.Type:
		return b.Value(transposeOp, result, ir.Attrs{"permutation": ir.I64Array(perm...)}, x)
	case value.Splat():
		return b.Constant(hlo.Constant, ir.DenseOf(result, value.Stored().Reshape(value.Stored().Len()).Slice(0, 1)))
	}
	c := lower.New()
	return b.Constant(hlo.Constant, ir.DenseOf(result, c.Transpose(c.Const(x.Const()), perm...).Const()))
}

// convolution in any layout → transpose(convolution(transpose(x), transpose(w)))
func relayOut(b *ir.Builder, op *ir.Op) bool {
	layout, err := hlo.ConvLayoutOf(op)
	values := append(op.Operands(), op.Result(0))
	if err != nil || slices.IsSorted(layout.Input) && slices.IsSorted(layout.Output) ||
		slices.ContainsFunc(values, func(v *ir.Value) bool { return v.Rank() < 0 || !v.DType().IsFloat() }) {
		return false
	}
	last := len(layout.Kernel) - 1
	axes := dims.Others(last + 1)
	inner := op.Clone(ir.Mapping{})
	inner.SetOperands(transposed(b, op.Operand(0), layout.Input), transposed(b, op.Operand(1), append(slices.Clone(layout.Kernel[1:]), layout.Kernel[0])))
	inner.SetAttr("dimension_numbers", hlo.ConvLayout{Input: axes, Kernel: append([]int{last}, axes[:last]...), Output: axes}.Attr())
	inner.Result(0).Type = op.Result(0).Tensor().WithShape(dims.Pick(op.Result(0).Shape(), layout.Output)...)
	return rewrite.Replace(op, transposed(b, b.Insert(inner).Result(0), dims.Inverse(layout.Output)))
}
