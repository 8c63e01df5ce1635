package device

import (
	"maps"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/format/tflite"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// microMethods gives, for each operator, the name after "Add" of the MicroMutableOpResolver method that registers it.
var microMethods = func() map[string]string {
	const regular = `ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_TO_SPACE_ND BROADCAST_ARGS BROADCAST_TO CALL_ONCE
		CAST CEIL CIRCULAR_BUFFER CONCATENATION CONV_2D COS DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE DIV ELU EMBEDDING_LOOKUP EQUAL EXP
		EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION
		L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAX_POOL_2D MAXIMUM MEAN MINIMUM
		MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PRELU QUANTIZE READ_VARIABLE REDUCE_MAX RELU RELU6 RESHAPE RESIZE_BILINEAR
		RESIZE_NEAREST_NEIGHBOR ROUND RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE
		SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV UNPACK VAR_HANDLE WHILE ZEROS_LIKE`
	methods := map[string]string{
		"BATCH_MATMUL": "BatchMatMul", "CUMSUM": "CumSum", "PADV2": "PadV2", "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
		"TFLite_Detection_PostProcess": "DetectionPostprocess",
	}
	for name := range strings.FieldsSeq(regular) {
		for word := range strings.SplitSeq(name, "_") {
			if word != "2D" {
				word = word[:1] + strings.ToLower(word[1:])
			}
			methods[name] += word
		}
	}
	return methods
}()

const weighted = "conv_2d depthwise_conv_2d fully_connected transpose_conv"

var micro = rules{
	ops: ir.ByName("", map[string][]rule{strings.Join(slices.Collect(maps.Keys(microMethods)), " "): nil}),
	forms: []rule{
		fixedShapes,
		{perTensorDense.unmet, func(op *ir.Op) bool { return !among(op, "fully_connected") || perTensorDense.holds(op) }},
	},
	types: []rule{
		every("the target has no kernels for that type", func(v *ir.Value) bool {
			return !v.DType().IsComplex() && !typed(v, tensor.String, tensor.Float64, tensor.Float16, tensor.BFloat16)
		}),
		{"the target cannot expand float16 weights", func(op *ir.Op) bool { return !among(op, "dequantize") || op.Operand(0).IsQuantized() }},
		{"the target has no kernel for float activations with integer weights", func(op *ir.Op) bool {
			return !among(op, weighted+" batch_matmul svdf unidirectional_sequence_lstm") || op.Result(0).IsQuantized() || !slices.ContainsFunc(op.Operands(), (*ir.Value).IsQuantized)
		}},
		{"the target has no uint8 kernel", func(op *ir.Op) bool { return !among(op, weighted) || !typed(op.Result(0), tensor.Uint8) }},
	},
}

// resolverMethods returns the sorted methods that register the module's operators.
func resolverMethods(module *ir.Op) []string {
	used := map[string]bool{}
	for _, op := range tflite.Operators(module) {
		used["Add"+microMethods[tflite.OperatorName(op)]] = true
	}
	return slices.Sorted(maps.Keys(used))
}
