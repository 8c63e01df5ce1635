package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var passThroughOps = []string{
	"tf.Identity", "tf.IdentityN", "tf.Snapshot", "tf.StopGradient", "tf.PreventGradient", "tf.CheckNumerics",
	"tf.PlaceholderWithDefault", "tf.XlaSharding", "tf.EnsureShape",
}

// preparePatterns bring tf ops into the forms that legalization expects.
var preparePatterns = slices.Concat(
	on(standardConstant, "tf.Const"),
	on(dropIdentity, slices.Concat(passThroughOps, []string{"tf.Cast"})...),
	on(prepareConv, "tf.Conv2D"),
	on(prepareDepthwise, "tf.DepthwiseConv2dNative"),
	on(prepareMatMul, "tf.MatMul"),
	on(expandBatchNorm, "tf.FusedBatchNorm", "tf.FusedBatchNormV2", "tf.FusedBatchNormV3"),
	on(expandGlobalNorm, "tf.BatchNormWithGlobalNormalization"),
	on(spellOutSlice, "tf.StridedSlice"),
	on(mergeTransposes, "tf.Transpose"),
	on(reshapeIntoTranspose, "tf.Reshape"),
	on(widenRFFT, "tf.RFFT"),
	on(scatterAddOnce, "tf.TensorScatterAdd"),
	on(addAsSigned, "tf.AddV2"),
	on(shapeOfFill, "tf.Shape"),
	on(prepareXlaConv, "tf.XlaConv", "tf.XlaConvV2"),
	on(prepareXlaGather, "tf.XlaGather"),
)

// tf.Const → arith.constant
func standardConstant(b builder, op *ir.Op) bool {
	dense, ok := op.Result(0).Dense()
	return ok && op.Result(0).Type == dense.Type() && b.replace(op, arithConst, ir.Attrs{"value": dense})
}

// Identity(x) → x
func dropIdentity(_ builder, op *ir.Op) bool {
	return slices.Equal(ir.TypesOf(op.Operands()), ir.TypesOf(op.Results())) && rewrite.Replace(op, op.Operands()...)
}

// Identity(x) → x, even if the two types say different things about the shape
func dropPassThrough(b builder, op *ir.Op) bool {
	if dropIdentity(b, op) {
		return true
	}
	if len(op.Operands()) != len(op.Results()) {
		return false
	}
	values := slices.Clone(op.Operands())
	for i, result := range op.Results() {
		if slices.ContainsFunc(result.Uses(), func(use ir.Use) bool { return use.Op.Has(ir.Terminator) }) && result.Type != values[i].Type {
			values[i] = b.Value("tfl.cast", result.Type, nil, values[i])
		}
	}
	return rewrite.Replace(op, values...)
}

// tf creates an elementwise tf op whose operands broadcast.
func (b builder) tf(name string, operands ...*ir.Value) *ir.Value {
	return b.Value("tf."+name, broadcastType(operands...), nil, operands...)
}

func (b builder) tfReshape(x *ir.Value, shape ...int) *ir.Value {
	return b.Value("tf.Reshape", x.Tensor().WithShape(shape...), nil, x, b.ints(shape...))
}

// convAttrs returns the tfl attributes of a two-dimensional float32 convolution with a known filter shape, or nil.
func convAttrs(op *ir.Op) ir.Attrs {
	strides, dilations, padding := spatial(op, "strides", 2), spatial(op, "dilations", 2), op.Str("padding")
	if w := op.Operand(1); strides == nil || dilations == nil || !channelsLast(op) || !givesFloat32(op) || w.Rank() != 4 || !static(w) {
		return nil
	}
	if padding == "EXPLICIT" && len(op.Ints("explicit_paddings")) == 8 {
		padding = "VALID"
	} else if !simplePadding(op) {
		return nil
	}
	return windowAttrs(padding, strides, dilations)
}

// paddedInput returns a convolution's input with any explicit padding applied. Its shape is left to shape inference.
func (b builder) paddedInput(op *ir.Op) *ir.Value {
	x := op.Operand(0)
	if simplePadding(op) {
		return x
	}
	return b.Value("tf.Pad", ir.Unranked(x.Elem()), nil, x, b.paddings(dims.Unzip(op.Ints("explicit_paddings"))))
}

func (b builder) zeros(n int) *ir.Value { return b.constant(tensor.New(tensor.Float32, n)) }

// Conv2D(x, w) → conv_2d(x, w as OHWI, zeros)
func prepareConv(b builder, op *ir.Op) bool {
	attrs, w, perm := convAttrs(op), op.Operand(1), []int{3, 0, 1, 2}
	if channels := extent(op.Operand(0), 3); attrs == nil || min(channels, extent(w, 2)) < 1 || channels%extent(w, 2) != 0 {
		return false
	}
	bias, x := b.zeros(extent(w, 3)), b.paddedInput(op)
	return b.replace(op, "tfl.conv_2d", attrs, x, b.Value("tf.Transpose", permutedType(w, perm), nil, w, b.ints(perm...)), bias)
}

// DepthwiseConv2dNative(x, w) → depthwise_conv_2d(x, w as 1HWO, zeros)
func prepareDepthwise(b builder, op *ir.Op) bool {
	attrs, w := convAttrs(op), op.Operand(1)
	if attrs == nil {
		return false
	}
	shape := w.Shape()
	attrs["depth_multiplier"] = ir.I32Attr(shape[3])
	bias, x := b.zeros(shape[2]*shape[3]), b.paddedInput(op)
	return b.replace(op, "tfl.depthwise_conv_2d", attrs, x, b.tfReshape(w, 1, shape[0], shape[1], shape[2]*shape[3]), bias)
}

// MatMul(x, w) → MatMul(x, Transpose(w), transpose_b), which is how TFLite stores weights
func prepareMatMul(b builder, op *ir.Op) bool {
	x, w := op.Operand(0), op.Operand(1)
	if op.Bool("transpose_b") && !op.Bool("transpose_a") {
		return false
	}
	// The types are left to shape inference.
	perm := b.Value("tf.Const", ir.Tensor(ir.I32, ir.Dynamic), ir.Attrs{"value": ir.Dense(tensor.Of([]int32{1, 0}))})
	transposed := func(v *ir.Value) *ir.Value {
		if isConst(v) {
			return b.Value("tf.Transpose", permutedType(v, []int{1, 0}), nil, v, perm)
		}
		return b.Value("tf.Transpose", ir.Unranked(v.Elem()), nil, v, perm)
	}
	if op.Bool("transpose_a") {
		x = transposed(x)
	}
	if !op.Bool("transpose_b") {
		w = transposed(w)
	}
	attrs := flags("grad_a", "grad_b")(op)
	attrs["transpose_a"], attrs["transpose_b"] = ir.BoolAttr(false), ir.BoolAttr(true)
	return b.replace(op, "tf.MatMul", attrs, x, w)
}

// normalized returns x × factor + (offset − mean × factor).
func (b builder) normalized(x, factor, mean, offset *ir.Value) *ir.Value {
	scaled := b.tf("Mul", x, factor)
	return b.tf("Add", scaled, b.tf("Sub", offset, b.tf("Mul", mean, factor)))
}

// FusedBatchNorm(x, scale, offset, mean, variance) → x × factor + (offset − mean × factor)
func expandBatchNorm(b builder, op *ir.Op) bool {
	x, scale, offset, mean, variance := op.Operand(0), op.Operand(1), op.Operand(2), op.Operand(3), op.Operand(4)
	training := op.Bool("is_training")
	misfit := func(v *ir.Value) bool { return min(extent(v, 0), extent(x, -1)) >= 0 && extent(v, 0) != extent(x, -1) }
	if !givesFloat32(op) || !channelsLast(op) || misfit(scale) || misfit(offset) || training && x.Rank() < 2 || slices.ContainsFunc(op.Results()[1:], (*ir.Value).Used) {
		return false
	}
	if training {
		axes, attrs := b.ints(dims.Range(0, x.Rank()-1)...), ir.Attrs{"keep_dims": ir.BoolAttr(false)}
		mean = b.Value("tf.Mean", scale.Type, attrs, x, axes)
		variance = b.Value("tf.Mean", scale.Type, attrs, b.tf("SquaredDifference", x, mean), axes)
	}
	factor := b.tf("Mul", scale, b.tf("Rsqrt", b.tf("Add", variance, b.number(x, op.Float("epsilon")))))
	result := b.normalized(x, factor, mean, offset)
	result.Type = op.Result(0).Type
	return rewrite.Replace(op, slices.Repeat([]*ir.Value{result}, len(op.Results()))...)
}

// BatchNormWithGlobalNormalization(x, mean, variance, offset, scale) → x × factor + (offset − mean × factor)
func expandGlobalNorm(b builder, op *ir.Op) bool {
	x := op.Operand(0)
	factor := b.tf("Rsqrt", b.tf("Add", op.Operand(2), b.number(x, op.Float("variance_epsilon"))))
	if op.Bool("scale_after_normalization") {
		factor = b.tf("Mul", factor, op.Operand(4))
	}
	result := b.normalized(x, factor, op.Operand(1), op.Operand(3))
	result.Type = op.Result(0).Type
	return rewrite.Replace(op, result)
}

// Reshape(Transpose(x)), moving only axes of extent 1 → Transpose(x)
func reshapeIntoTranspose(b builder, op *ir.Op) bool {
	inner, from, to := sole(op.Operand(0), "tf.Transpose"), op.Operand(0), op.Result(0)
	perm := permutation(inner)
	if perm == nil || !static(from, to) || len(perm) != from.Rank() || from.Rank() != to.Rank() || !slices.Equal(dims.WithoutOnes(from.Shape()), dims.WithoutOnes(to.Shape())) {
		return false
	}
	sources := map[bool][]int{}
	for axis, n := range from.Shape() {
		sources[n == 1] = append(sources[n == 1], perm[axis])
	}
	for axis, n := range to.Shape() {
		perm[axis], sources[n == 1] = sources[n == 1][0], sources[n == 1][1:]
	}
	return b.replace(op, "tf.Transpose", nil, inner.Operand(0), b.ints(perm...))
}

// RFFT(x, n) → Squeeze(RFFT2D(ExpandDims(x), [1, n]))
func widenRFFT(b builder, op *ir.Op) bool {
	x, result := op.Operand(0), op.Result(0)
	if x.Rank() < 1 || result.Rank() < 1 {
		return false
	}
	asRow := func(v *ir.Value) ir.Type {
		return v.Tensor().WithShape(slices.Insert(slices.Clone(v.Shape()), v.Rank()-1, 1)...)
	}
	rows := b.Value("tf.ExpandDims", asRow(x), nil, x, b.index(-2))
	lengths := b.Value("tf.ConcatV2", ir.Tensor(ir.I32, 2), nil, b.ints(1), op.Operand(1), b.index(0))
	return b.replace(op, "tf.Squeeze", ir.Attrs{"squeeze_dims": ir.IntArray(ir.I64, -2)}, b.Value("tf.RFFT2D", asRow(result), nil, rows, lengths))
}

// TensorScatterAdd(x, one index, update) → TensorScatterUpdate(x, index, update + GatherNd(x, index))
func scatterAddOnce(b builder, op *ir.Op) bool {
	x, indices, update := op.Operand(0), op.Operand(1), op.Operand(2)
	// With more indices, two may be equal, and both updates must count.
	if indices.Rank() < 1 || !allEqual(indices.Shape()[:indices.Rank()-1], 1) {
		return false
	}
	attrs := ir.Attrs{"bad_indices_policy": ir.StringAttr(op.Str("bad_indices_policy"))}
	sum := b.tf("Add", update, b.Value("tf.GatherNd", update.Type, attrs, x, indices))
	return b.replace(op, "tf.TensorScatterUpdate", attrs, x, indices, sum)
}

// AddV2 of uint32 → AddV2 of int32, which wraps to the same bits
func addAsSigned(b builder, op *ir.Op) bool {
	if op.Result(0).DType() != tensor.Uint32 {
		return false
	}
	attrs := ir.Attrs{"Truncate": ir.BoolAttr(false)}
	signed := func(v *ir.Value) *ir.Value { return b.Value("tf.Cast", v.Tensor().WithElem(ir.I32), attrs, v) }
	return b.replace(op, "tf.Cast", attrs, b.tf("AddV2", signed(op.Operand(0)), signed(op.Operand(1))))
}

// Shape(Fill(shape, value)) → shape
func shapeOfFill(_ builder, op *ir.Op) bool {
	fill := op.Operand(0).From("tf.Fill")
	return fill != nil && rewrite.Forward(op, fill.Operand(0))
}
