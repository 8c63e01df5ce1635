package device

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

var edgeTPU = rules{
	forms: []rule{every("a tensor has more than three axes that are not 1", func(v *ir.Value) bool {
		return shape(v)[:max(v.Rank()-3, 0)].Len() == 1
	})},
	types: []rule{
		every("the target takes only 8-bit quantized tensors", quantized8),
		{"its weights are not 8-bit", func(op *ir.Op) bool { return !among(op, weighted) || quantized8(op.Operand(1)) }},
	},
	ops: ir.ByName("", map[string][]rule{
		"ADD EXPAND_DIMS L2_NORMALIZATION LOGISTIC MAXIMUM MINIMUM MUL QUANTIZE RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR " +
			"RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SPACE_TO_DEPTH SQUARED_DIFFERENCE SQUEEZE SUB TANH TRANSPOSE UNIDIRECTIONAL_SEQUENCE_LSTM " +
			"PACK PAD SPLIT REDUCE_MAX REDUCE_MIN SUM": nil, // the rule on axes keeps the last six off a batch

		"AVERAGE_POOL_2D MAX_POOL_2D": {activations()},
		"CONCATENATION":               {activations(), {"it has a constant operand that is not one block of zeros", padsWithZeros}},
		"CONV_2D DEPTHWISE_CONV_2D": {constantWeights, {"its two dilations differ", func(op *ir.Op) bool {
			return op.Int("dilation_h_factor") == op.Int("dilation_w_factor")
		}}},
		"TRANSPOSE_CONV":  {constants("weights are", 0, 1, 3)},
		"FULLY_CONNECTED": {constantWeights, plainWeights, perTensorDense, {"its result has more than one row", oneRow}},
		"MEAN": {constants("axes are", 1), {"it reduces a depth that is not a multiple of 4", func(op *ir.Op) bool {
			return !slices.Contains(axesOf(op, 1, 0), 3) || depth(op.Operand(0))%4 == 0
		}}},
		"PRELU":         {channelSlope},
		"SOFTMAX":       {{"the target takes one row of up to 16,000", func(op *ir.Op) bool { return oneRow(op) && depth(op.Result(0)) <= 16000 }}},
		"STRIDED_SLICE": {constants("bounds are", 1, 2, 3), unitStrides},
	}),
}

func oneRow(op *ir.Op) bool { return shape(op.Result(0)).Len() == depth(op.Result(0)) }

func padsWithZeros(op *ir.Op) bool {
	i := slices.IndexFunc(op.Operands(), constant)
	if i < 0 {
		return true
	}
	values, zero := op.Operand(i).Const(), 0.0
	if q, ok := op.Operand(i).Quant(); ok {
		zero = float64(q.Zero())
	}
	return len(op.Operands()) == 2 && values != nil && !slices.ContainsFunc(values.Floats(), func(x float64) bool { return x != zero })
}
