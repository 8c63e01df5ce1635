package target

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var nnapiPatterns = []rewrite.Pattern{
	{Root: "tfl.mean", Rewrite: meanToPool},
	{Root: "tfl.squared_difference", Rewrite: expandSquaredDifference},
	{Root: "tfl.pack", Rewrite: packToConcatenation},
}

// meanToPool is mean(x, [height, width]) → quantize(reshape(average_pool(x))), with the last two only if they change anything.
func meanToPool(b *ir.Builder, op *ir.Op) bool {
	x, axes, result := op.Operand(0), op.Operand(1).Const(), op.Result(0)
	_, quantized := x.Quant()
	if x.Rank() != 4 || axes == nil || !quantized && !x.DType().IsFloat() {
		return false
	}
	reduced, shape := axes.Ints(), x.Shape()
	for i, axis := range reduced {
		reduced[i] = (axis + 4) % 4
	}
	if slices.Sort(reduced); !slices.Equal(reduced, []int{1, 2}) || shape[1] < 1 || shape[2] < 1 || shape[0] < 0 && shape[3] < 0 {
		return false
	}
	v := b.Value("tfl.average_pool_2d", x.Tensor().WithShape(shape[0], 1, 1, shape[3]), ir.Attrs{
		"filter_height": ir.I32Attr(shape[1]), "filter_width": ir.I32Attr(shape[2]), "stride_h": ir.I32Attr(1), "stride_w": ir.I32Attr(1),
		"padding": ir.StringAttr("VALID"), tfl.Activation: tfl.NoActivation,
	}, x)
	if !op.Bool("keep_dims") {
		v = reshape(b, v, shape[0], shape[3])
	}
	if result.Elem() != x.Elem() {
		v = b.Value("tfl.quantize", result.Type, ir.Attrs{"qtype": ir.TypeAttr{Type: result.Type}}, v)
	}
	v.Type = result.Type
	return rewrite.Replace(op, v)
}

func reshape(b *ir.Builder, x *ir.Value, shape ...int) *ir.Value {
	extents := ir.Dense(tensor.FromInts(tensor.Int32, shape...))
	return b.Value("tfl.reshape", x.Tensor().WithShape(shape...), nil, x, b.Constant("tfl.pseudo_const", extents))
}

// expandSquaredDifference is squared_difference(x, y) → (x − y) × (x − y), in floating point.
func expandSquaredDifference(b *ir.Builder, op *ir.Op) bool {
	result, attrs := op.Result(0), ir.Attrs{tfl.Activation: tfl.NoActivation}
	if !result.DType().IsFloat() {
		return false
	}
	difference := b.Value("tfl.sub", result.Type, attrs, op.Operands()...)
	return rewrite.Replace(op, b.Value("tfl.mul", result.Type, attrs, difference, difference))
}

// packToConcatenation is pack(parts) → reshape(concatenation(parts)), along any axis but a new last one.
func packToConcatenation(b *ir.Builder, op *ir.Op) bool {
	result, parts, axis := op.Result(0), op.Operands(), op.Int("axis")
	if axis < 0 {
		axis += result.Rank()
	}
	if !result.Tensor().Static() || axis < 0 || axis >= result.Rank()-1 {
		return false
	}
	shape := slices.Delete(slices.Clone(result.Shape()), axis, axis+1)
	shape[axis] *= len(parts)
	attrs := ir.Attrs{"axis": ir.I32Attr(axis), tfl.Activation: tfl.NoActivation}
	return rewrite.Replace(op, reshape(b, b.Value("tfl.concatenation", result.Tensor().WithShape(shape...), attrs, parts...), result.Shape()...))
}
