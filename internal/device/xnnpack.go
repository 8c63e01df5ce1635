package device

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// xnnpack is what the delegate of TFLite 2.19 takes with its default options.
var xnnpack = rules{
	forms: []rule{
		every("a tensor has more than 6 axes", func(v *ir.Value) bool { return v.Rank() <= 6 }),
		activations("RELU", "RELU6", "RELU_N1_TO_1"),
	},
	types: []rule{
		{"the target has no kernel for these types", xnnpackTypes},
		every("a scale is zero or denormal", func(v *ir.Value) bool { return scale(v) >= 0x1p-126 }),
	},
	ops: ir.ByName("", map[string][]rule{
		"ABS BATCH_MATMUL CEIL DENSIFY DEPTH_TO_SPACE DEQUANTIZE DIV ELU FLOOR GELU HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MINIMUM NEG " +
			"RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SPACE_TO_DEPTH SQRT SQUARE SQUARED_DIFFERENCE TANH Convolution2DTransposeBias": nil,

		"ADD SUB": {{"an operand's scale is not from 1/1024 to 256 times the result's", func(op *ir.Op) bool {
			return !slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return !rescales(op, scale(v), 0x1p-10) })
		}}},
		"MUL": {{"its operands' scales multiply to a number too far from the result's", func(op *ir.Op) bool {
			return rescales(op, scale(op.Operand(0))*scale(op.Operand(1)), 0x1p-16)
		}}},
		"QUANTIZE": {{"it changes the scale too much", func(op *ir.Op) bool {
			return !op.Operand(0).IsQuantized() || rescales(op, 2*scale(op.Operand(0)), 0x1p-7)
		}}},
		"AVERAGE_POOL_2D MAX_POOL_2D": {{"a stride is longer than its window", func(op *ir.Op) bool {
			h, w := strides(op)
			return h <= op.Int("filter_height") && w <= op.Int("filter_width")
		}}},
		"CONCATENATION":             {keepsScale, {"the target joins from 2 to 5 tensors", func(op *ir.Op) bool { return len(op.Operands()) >= 2 && len(op.Operands()) <= 5 }}},
		"SPLIT":                     {constants("axis is", 0), {"the target makes from 2 to 4 parts", func(op *ir.Op) bool { return len(op.Results()) >= 2 && len(op.Results()) <= 4 }}},
		"CONV_2D DEPTHWISE_CONV_2D": {constantWeights},
		"TRANSPOSE_CONV":            {constants("shape or weights are", 0, 1, 3)},
		"FULLY_CONNECTED":           {plainWeights, {constantWeights.unmet, func(op *ir.Op) bool { return !op.Operand(1).IsQuantized() || constantWeights.holds(op) }}},
		"MEAN SUM":                  {constants("axes are", 1)},
		"PAD":                       {constants("padding is", 1)},
		"PRELU":                     {channelSlope},
		"RESHAPE RESIZE_BILINEAR":   {constants("shape is", 1)},
		"TRANSPOSE":                 {constants("order is", 1)},
		"SLICE": {constants("bounds are", 1, 2), {"a size is -1 or an int64", func(op *ir.Op) bool {
			return typed(op.Operand(2), tensor.Int32) && !slices.Contains(ints(op, 2), -1)
		}}},
		"STRIDED_SLICE": {constants("bounds are", 1, 2, 3), unitStrides, {"it drops an axis", func(op *ir.Op) bool { return op.Int("shrink_axis_mask") == 0 }}},
		"SOFTMAX":       {{"its beta is not 1", func(op *ir.Op) bool { return op.Float("beta") == 1 }}},
	}),
}

// rescales reports whether a scale is from least up to 256 times that of op's result.
func rescales(op *ir.Op, from, least float64) bool {
	ratio := from / scale(op.Result(0))
	return ratio >= least && ratio < 256
}

func xnnpackTypes(op *ir.Op) bool {
	const eightBit = weighted + " add concatenation depth_to_space elu leaky_relu logistic max_pool_2d mean mul pad quantize reshape " +
		"resize_bilinear slice space_to_depth split strided_slice sub sum tanh transpose"
	values := data(op)
	all := func(dtype tensor.DType) bool {
		return !slices.ContainsFunc(values, func(v *ir.Value) bool { return !typed(v, dtype) || dtype.IsInteger() && !v.IsQuantized() })
	}
	switch {
	case among(op, "dequantize densify"):
		return constant(op.Operand(0)) && !typed(op.Operand(0), tensor.Int4) || quantized8(op.Operand(0))
	case among(op, "quantize") && typed(op.Operand(0), tensor.Float32):
		return quantized8(op.Result(0)) && !perChannel(op.Result(0))
	case among(op, weighted) && typed(op.Operand(1), tensor.Int4):
		return among(op, "fully_connected") && all(tensor.Float32)
	case among(op, "transpose_conv") && typed(op.Result(0), tensor.Uint8):
		return false
	case all(tensor.Float32):
		hybrid := slices.ContainsFunc(op.Operands(), (*ir.Value).IsQuantized)
		return !hybrid || !among(op, "depthwise_conv_2d") && !typed(op.Operand(1), tensor.Uint8)
	}
	return among(op, eightBit) && (all(tensor.Int8) || all(tensor.Uint8))
}
