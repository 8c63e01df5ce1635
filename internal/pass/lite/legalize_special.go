package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// specialPatterns legalize the tf ops that need more than a row of counterparts. They are tried first.
var specialPatterns = slices.Concat(
	on(legalizeConstant, "tf.Const"),
	on(legalizeConcat, "tf.ConcatV2"),
	on(legalizeGather, "tf.GatherV2"),
	on(legalizeMatMul, "tf.MatMul"),
	on(weightedIntoDense, "tf.BatchMatMul", "tf.BatchMatMulV2", "tf.BatchMatMulV3"),
	on(legalizePool, "tf.AvgPool", "tf.MaxPool"),
	on(legalizeTransposedConv, "tf.Conv2DBackpropInput"),
	on(legalizeConv3D, "tf.Conv3D", "tf.Conv3DBackpropInputV2"),
	on(legalizeDiagonal, "tf.MatrixDiagV2", "tf.MatrixDiagV3"),
	on(legalizeSetDiagonal, "tf.MatrixSetDiagV2", "tf.MatrixSetDiagV3"),
	on(legalizeSuppression, "tf.NonMaxSuppressionV3", "tf.NonMaxSuppressionV4", "tf.NonMaxSuppressionV5"),
	on(legalizeApproxTopK, "tf.ApproxTopK"),
	on(legalizeSize, "tf.Size"),
	on(legalizeFormula, "tf.Relu", "tf.Reciprocal", "tf.Inv", "tf.Softsign", "tf.Softplus", "tf.SigmoidGrad"),
	on(squareOfDifference, "tfl.squared_difference"),
	on(legalizeHintedLSTM, "tf.UnidirectionalSequenceLstm"),
	on(legalizeHintedRNN, "tf.UnidirectionalSequenceRnn"),
	on(dropPassThrough, passThroughOps...),
	on(selectOfEqualShapes, "tfl.select_v2"),
	explicitBroadcasts,
)

// tf.Const → arith.constant, or tfl.pseudo_const for what that cannot hold
func legalizeConstant(b builder, op *ir.Op) bool {
	return standardConstant(b, op) || b.replace(op, pseudoConst, carry("value")(op))
}

// ConcatV2(parts…, constant axis) → concatenation(parts…)
func legalizeConcat(b builder, op *ir.Op) bool {
	last := len(op.Operands()) - 1
	axis, ok := constInt(op.Operand(last))
	return ok && b.legalize(op, "tfl.concatenation", ir.Attrs{"axis": ir.I32Attr(axis), tfl.Activation: tfl.NoActivation}, op.Operands()[:last])
}

// GatherV2(x, indices, constant axis) → gather(x, indices)
func legalizeGather(b builder, op *ir.Op) bool {
	axis, ok := constInt(op.Operand(2))
	return ok && b.legalize(op, "tfl.gather", ir.Attrs{"axis": ir.I32Attr(axis), "batch_dims": ir.I32Attr(op.Int("batch_dims"))}, op.Operands()[:2])
}

// MatMul(x, w) → fully_connected(x, wᵀ)
func legalizeMatMul(b builder, op *ir.Op) bool {
	x, w := op.Operand(0), op.Operand(1)
	if !givesFloat32(op) {
		return false
	}
	if op.Bool("transpose_a") {
		x = b.transpose(x, 1, 0)
	}
	if !op.Bool("transpose_b") {
		w = b.transpose(w, 1, 0)
	}
	return b.replace(op, "tfl.fully_connected", denseAttrs(false), x, w, b.none())
}

var toChannelsLast, toChannelsFirst = []int{0, 2, 3, 1}, []int{0, 3, 1, 2}

// spatial returns the entries of a per-axis attribute for the n spatial axes; nil unless those for batch and channels are 1.
func spatial(op *ir.Op, name string, n int) []int {
	values := op.Ints(name)
	switch {
	case len(values) == 0:
		return repeat(1, n)
	case len(values) != n+2 || values[0] != 1:
		return nil
	case channelsLast(op) && values[n+1] == 1:
		return values[1 : n+1]
	case !channelsLast(op) && values[1] == 1:
		return values[2:]
	}
	return nil
}

func simplePadding(op *ir.Op) bool {
	return op.Str("padding") == "SAME" || op.Str("padding") == "VALID"
}

// spatialNames returns the letters by which attributes refer to n spatial axes.
func spatialNames(n int) []string { return []string{"d", "h", "w"}[3-n:] }

// windowAttrs returns the attributes that convolutions and pools share. dilations may be nil.
func windowAttrs(padding string, strides, dilations []int) ir.Attrs {
	attrs := ir.Attrs{"padding": ir.StringAttr(padding), tfl.Activation: tfl.NoActivation}
	for i, axis := range spatialNames(len(strides)) {
		attrs["stride_"+axis] = ir.I32Attr(strides[i])
		if dilations != nil {
			attrs["dilation_"+axis+"_factor"] = ir.I32Attr(dilations[i])
		}
	}
	return attrs
}

func poolAttrs(padding string, taps, strides []int) ir.Attrs {
	attrs := windowAttrs(padding, strides, nil)
	attrs["filter_height"], attrs["filter_width"] = ir.I32Attr(taps[0]), ir.I32Attr(taps[1])
	return attrs
}

// AvgPool, MaxPool → average_pool_2d, max_pool_2d, between transposes if the channels come first
func legalizePool(b builder, op *ir.Op) bool {
	taps, strides := spatial(op, "ksize", 2), spatial(op, "strides", 2)
	if taps == nil || strides == nil || !simplePadding(op) || !givesFloat32(op) {
		return false
	}
	name, attrs := "tfl.max_pool_2d", poolAttrs(op.Str("padding"), taps, strides)
	if op.Is("tf.AvgPool") {
		name = "tfl.average_pool_2d"
	}
	if channelsLast(op) {
		return b.replace(op, name, attrs, op.Operand(0))
	}
	pooled := b.Value(name, permutedType(op.Result(0), toChannelsLast), attrs, b.transpose(op.Operand(0), toChannelsLast...))
	return b.replace(op, "tfl.transpose", nil, pooled, b.ints(toChannelsFirst...))
}

// Conv2DBackpropInput(shape, w, x) → transpose_conv(shape, w as OHWI, x)
func legalizeTransposedConv(b builder, op *ir.Op) bool {
	strides, dilations := spatial(op, "strides", 2), spatial(op, "dilations", 2)
	grouped := min(extent(op.Result(0), 3), extent(op.Operand(1), 2)) > 0 && extent(op.Result(0), 3) != extent(op.Operand(1), 2)
	if strides == nil || dilations == nil || !allEqual(dilations, 1) || !simplePadding(op) || !channelsLast(op) || !givesFloat32(op) || grouped || extent(op.Operand(0), 0) == 2 {
		return false
	}
	w := b.transpose(op.Operand(1), 2, 0, 1, 3)
	return b.replace(op, "tfl.transpose_conv", windowAttrs(op.Str("padding"), strides, nil), op.Operand(0), w, op.Operand(2), b.none())
}

// Conv3D, Conv3DBackpropInputV2 → conv_3d, conv_3d_transpose
func legalizeConv3D(b builder, op *ir.Op) bool {
	strides, dilations := spatial(op, "strides", 3), spatial(op, "dilations", 3)
	x, w := op.Operand(0), op.Operand(1)
	channels := extent(w, 3)
	if !op.Is("tf.Conv3D") {
		x, channels = op.Operand(2), extent(w, 4)
	}
	grouped := min(channels, extent(x, 4)) > 0 && channels != extent(x, 4)
	if strides == nil || dilations == nil || !simplePadding(op) || !channelsLast(op) || !givesFloat32(op) || grouped {
		return false
	}
	attrs, bias := windowAttrs(op.Str("padding"), strides, dilations), b.none()
	if op.Is("tf.Conv3D") {
		return b.replace(op, "tfl.conv_3d", attrs, x, w, bias)
	}
	return b.replace(op, "tfl.conv_3d_transpose", attrs, b.int32s(op.Operand(0)), w, x, bias)
}

// MatrixDiagV2(x, main diagonal, square, padded with 0) → matrix_diag(x)
func legalizeDiagonal(b builder, op *ir.Op) bool {
	return filledWith(op.Operand(1), 0) && filledWith(op.Operand(2), -1) && filledWith(op.Operand(3), -1) && filledWith(op.Operand(4), 0) &&
		b.legalize(op, "tfl.matrix_diag", nil, op.Operands()[:1])
}

// MatrixSetDiagV2(x, values, main diagonal) → matrix_set_diag(x, values)
func legalizeSetDiagonal(b builder, op *ir.Op) bool {
	return filledWith(op.Operand(2), 0) && b.legalize(op, "tfl.matrix_set_diag", nil, op.Operands()[:2])
}

// NonMaxSuppression → non_max_suppression, which always pads, and then a slice if the source does not
func legalizeSuppression(b builder, op *ir.Op) bool {
	if op.Operand(0).DType() != tensor.Float32 {
		return false
	}
	name, types := "tfl.non_max_suppression_v4", []ir.Type{op.Result(0).Type, ir.Tensor(ir.I32)}
	if op.Is("tf.NonMaxSuppressionV5") {
		name, types = "tfl.non_max_suppression_v5", ir.TypesOf(op.Results())
	}
	results := slices.Clone(b.Op(name, types, nil, op.Operands()...).Results())
	lists, count := results[:len(results)-1], results[len(results)-1]
	for i, list := range lists {
		if !op.Bool("pad_to_max_output_size") && !static(list) {
			lists[i] = b.Value("tfl.slice", list.Type, nil, list, b.ints(0), b.reshape(count, 1))
		}
	}
	return rewrite.Replace(op, results...)
}

// ApproxTopK(greatest along the last axis) → topk_v2
func legalizeApproxTopK(b builder, op *ir.Op) bool {
	x := op.Operand(0)
	return op.Bool("is_max_k") && op.Bool("aggregate_to_topk") && fromFront(op.Int("reduction_dimension"), x.Rank()) == x.Rank()-1 &&
		b.replace(op, "tfl.topk_v2", nil, x, b.index(op.Int("k")))
}

// Size(x) → reduce_prod(shape(x))
func legalizeSize(b builder, op *ir.Op) bool {
	return b.replace(op, "tfl.reduce_prod", flags("keep_dims")(op), b.shapeOf(op.Operand(0), op.Result(0).DType()), b.ints(0))
}

// an op that is a short formula → that formula
func legalizeFormula(b builder, op *ir.Op) bool {
	x := op.Operand(0)
	switch dtype := x.DType(); {
	case op.Is("tf.Relu"):
		return (i32 | i64).has(dtype) && b.replace(op, "tfl.maximum", nil, x, b.number(x, 0))
	case op.Is("tf.Reciprocal", "tf.Inv"):
		return (f32 | i32).has(dtype) && b.replace(op, "tfl.div", unfused(op), b.number(x, 1), x)
	case dtype != tensor.Float32:
		return false
	case op.Is("tf.Softplus"):
		return rewrite.Replace(op, b.softplus(x, op.Result(0).OnlyUser().Is("tf.Tanh")))
	case op.Is("tf.Softsign"):
		return b.replace(op, "tfl.div", unfused(op), x, b.add(b.apply("tfl.abs", x), b.number(x, 1)))
	}
	return b.replace(op, "tfl.mul", unfused(op), op.Operand(1), b.mul(x, b.sub(b.number(x, 1), x)))
}

// softplus returns log(1 + exp(x)). That formula overflows for large x, which does no harm if only a tanh reads it, as in mish.
func (b builder) softplus(x *ir.Value, saturates bool) *ir.Value {
	one := b.number(x, 1)
	if saturates {
		return b.apply("tfl.log", b.add(b.apply("tfl.exp", x), one))
	}
	small := b.apply("tfl.exp", b.apply("tfl.neg", b.abs(x)))
	sum := b.add(small, one)
	lost := b.sub(small, b.sub(sum, one))
	return b.add(b.apply("tfl.relu", x), b.add(b.apply("tfl.log", sum), lost))
}

// squared_difference(x, y), at a rank where only sub can broadcast → square(x − y)
func squareOfDifference(b builder, op *ir.Op) bool {
	return overBroadcasts(op) && givesFloat32(op) && b.replace(op, "tfl.square", nil, b.sub(op.Operand(0), op.Operand(1)))
}

// select_v2(operands of one static shape) → select
func selectOfEqualShapes(b builder, op *ir.Op) bool {
	shape := op.Operand(0).Shape()
	return static(op.Operands()...) && shape.Equal(op.Operand(1).Shape()) && shape.Equal(op.Operand(2).Shape()) &&
		b.replace(op, "tfl.select", nil, op.Operands()...)
}

// Assert → nothing
func dropAssert(_ builder, op *ir.Op) bool { return rewrite.Replace(op) }

var explicitBroadcasts = on(broadcastExplicitly, slices.Concat(binaries, []string{"tfl.select_v2", "tfl.atan2", "tfl.bitwise_xor", "tfl.right_shift"})...)

// op(x, y), at a rank where its kernel cannot broadcast → op(broadcast_to(x), broadcast_to(y))
func broadcastExplicitly(b builder, op *ir.Op) bool {
	operands := op.Operands()
	joint := broadcastType(operands...)
	if !overBroadcasts(op) || !joint.Ranked() || joint.Static() && !slices.ContainsFunc(operands, func(v *ir.Value) bool { return !v.Shape().Equal(joint.Shape()) }) {
		return false
	}
	if static(operands...) && joint.Rank() > maxBroadcastRank {
		for i, v := range operands {
			op.SetOperand(i, b.broadcast(v, joint.Shape()))
		}
		return true
	}
	var shape *ir.Value
	if static(operands...) {
		shape = b.longs(joint.Shape()...)
	} else {
		// A condition comes last: it is usually computed from the other operands.
		for _, v := range slices.Concat(operands[len(operands)-2:], operands[:len(operands)-2]) {
			if own := b.shapeOf(v, tensor.Int64); shape == nil {
				shape = own
			} else {
				shape = b.Value("tfl.broadcast_args", ir.Tensor(ir.I64, max(extent(shape, 0), v.Rank())), nil, shape, own)
			}
		}
	}
	for i, v := range operands {
		if stretched := joint.WithElem(v.Elem()); v.Type != stretched || !static(v) {
			op.SetOperand(i, b.Value("tfl.broadcast_to", stretched, nil, v, shape))
		}
	}
	return true
}

func (b builder) shapeOf(v *ir.Value, dtype tensor.DType) *ir.Value {
	if static(v) {
		return b.constant(tensor.FromInts(dtype, v.Shape()...))
	}
	return b.Value("tfl.shape", ir.Tensor(ir.Scalar(dtype), v.Rank()), nil, v)
}

// lstmOperands is the number of operands of a fused LSTM, most of them optional.
const lstmOperands = 24

func lstmAttrs(timeMajor bool) ir.Attrs {
	return ir.Attrs{"cell_clip": ir.F32Attr(0), "proj_clip": ir.F32Attr(0), tfl.Activation: ir.StringAttr("TANH"), "time_major": ir.BoolAttr(timeMajor)}
}

// keepLastResult replaces an op of which only the last result is used.
func (b builder) keepLastResult(op *ir.Op, name string, attrs ir.Attrs, operands func() []*ir.Value) bool {
	last := len(op.Results()) - 1
	if last < 0 || slices.ContainsFunc(op.Results()[:last], (*ir.Value).Used) {
		return false
	}
	return rewrite.Replace(op, slices.Repeat([]*ir.Value{b.Value(name, op.Result(last).Type, attrs, operands()...)}, last+1)...)
}

// UnidirectionalSequenceLstm, which TensorFlow 1's op hints leave → unidirectional_sequence_lstm
func legalizeHintedLSTM(b builder, op *ir.Op) bool {
	given := op.Ints("_tflite_input_indices")
	if len(given) == 0 || slices.Min(given) < 0 || slices.Max(given) >= min(len(op.Operands()), lstmOperands) {
		return false
	}
	return b.keepLastResult(op, "tfl.unidirectional_sequence_lstm", lstmAttrs(true), func() []*ir.Value {
		operands := slices.Repeat([]*ir.Value{b.none()}, lstmOperands)
		for _, i := range given {
			operands[i] = op.Operand(i)
		}
		return operands
	})
}

// UnidirectionalSequenceRnn, which TensorFlow 1's op hints leave → unidirectional_sequence_rnn
func legalizeHintedRNN(b builder, op *ir.Op) bool {
	attrs := ir.Attrs{tfl.Activation: ir.StringAttr("TANH"), "time_major": ir.BoolAttr(true)}
	return len(op.Operands()) == 5 && b.keepLastResult(op, "tfl.unidirectional_sequence_rnn", attrs, op.Operands)
}
