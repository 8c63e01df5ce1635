package tflite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// feature is something that an op can do only from one version on.
type feature struct {
	version int
	since   Release
	used    condition
}

type condition func(op *ir.Op) bool

// versionOf returns the lowest version of an operator that can run op, and the first release that has all that op uses.
func versionOf(op *ir.Op, b builtin) (int, Release) {
	version, since := 1, b.since
	for _, f := range features[b.name] {
		if f.used(op) {
			version, since = max(version, f.version), max(since, f.since)
		}
	}
	return version, since
}

const (
	i4, i8, i16, i32, i64 = tensor.Int4, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64
	u8, u16, u32          = tensor.Uint8, tensor.Uint16, tensor.Uint32
	f16, f32, f64         = tensor.Float16, tensor.Float32, tensor.Float64
	boolean, str          = tensor.Bool, tensor.String
)

func in(i int, dtypes ...tensor.DType) condition {
	return func(op *ir.Op) bool { return slices.Contains(dtypes, operandType(op.Operands(), i)) }
}

func out(i int, dtypes ...tensor.DType) condition {
	return func(op *ir.Op) bool { return slices.Contains(dtypes, operandType(op.Results(), i)) }
}

func either(dtypes ...tensor.DType) condition {
	return func(op *ir.Op) bool { return in(0, dtypes...)(op) || out(0, dtypes...)(op) }
}

func all(conditions ...condition) condition {
	return func(op *ir.Op) bool {
		return !slices.ContainsFunc(conditions, func(c condition) bool { return !c(op) })
	}
}

func not(c condition) condition { return func(op *ir.Op) bool { return !c(op) } }

// set holds if any of the attributes is true or not zero.
func set(names ...string) condition {
	return func(op *ir.Op) bool {
		return slices.ContainsFunc(names, func(name string) bool { return op.Bool(name) || op.Int(name) != 0 })
	}
}

func is(name, value string) condition {
	return func(op *ir.Op) bool { return tfl.EnumOf(op, name) == value }
}

func operand(i int, test func(*ir.Value) bool) condition {
	return func(op *ir.Op) bool { return i < len(op.Operands()) && test(op.Operand(i)) }
}

func rankOver(i, rank int) condition {
	return operand(i, func(v *ir.Value) bool { return v.Rank() > rank })
}

func perChannel(v *ir.Value) bool {
	q, ok := v.Quant()
	return ok && len(q.Scales()) > 1
}

func hybrid(weights int) condition { return all(in(0, f32), in(weights, i8, i4)) }

func biasTyped(input, bias int) condition {
	return func(op *ir.Op) bool {
		return sumsInt16In32Bits(op, input, bias) || op.Attr("quantized_bias_type") != nil
	}
}

func grouped(op *ir.Op) bool {
	x, w := op.Operand(0).Shape(), op.Operand(1).Shape()
	return len(x) == 4 && len(w) == 4 && x[3] != ir.Dynamic && x[3] != w[3]
}

func dilated(op *ir.Op) bool {
	return op.Int("dilation_h_factor") != 1 || op.Int("dilation_w_factor") != 1
}

func broadcastsPast4(op *ir.Op) bool {
	x, y := op.Operand(0), op.Operand(1)
	return max(x.Rank(), y.Rank()) > 4 && !x.Shape().Equal(y.Shape())
}

func scalesUp(op *ir.Op) bool {
	x, okX := op.Operand(0).Quant()
	y, okY := op.Operand(1).Quant()
	z, okZ := op.Result(0).Quant()
	return okX && okY && okZ && x.Scale()*y.Scale() >= z.Scale()
}

var (
	takes8, takes16 = in(0, i8), in(0, i16)
	plain16         = all(takes16, not(operand(0, (*ir.Value).IsQuantized)))
	general16       = all(takes16, not(set("pot_scale_int16")))
	asymmetrically  = set("asymmetric_quantize_inputs")
)

// quantizedSince is the commonest history: version 2 added int8, and version 3 int16.
func quantizedSince(int8s, int16s Release, others ...feature) []feature {
	return append(others, feature{2, int8s, takes8}, feature{3, int16s, takes16})
}

func recurrent(weights int, since Release) []feature {
	return []feature{{2, 114, hybrid(weights)}, {3, since, all(hybrid(weights), asymmetrically)}}
}

var (
	extremum   = []feature{{2, 114, takes8}, {3, 203, broadcastsPast4}, {4, 203, takes16}}
	argument   = []feature{{2, 114, takes8}, {3, 209, in(0, boolean)}}
	padded     = quantizedSince(114, 204, feature{4, 206, rankOver(0, 4)})
	comparison = []feature{{2, 114, takes8}}
	batchSpace = []feature{{2, 114, takes8}, {3, 203, operand(0, func(v *ir.Value) bool { return v.Rank() != 4 })}, {4, 212, takes16}}
)

// features lists, up to TFLite 2.19, what each builtin gained after its first version.
var features = map[string][]feature{
	"conv_2d": {{2, 114, hybrid(1)}, {3, 114, takes8}, {4, 203, takes16}, {5, 204, all(hybrid(1), operand(1, perChannel))},
		{6, 209, grouped}, {7, 211, in(1, i4)}, {8, 215, biasTyped(0, 2)}},
	"depthwise_conv_2d": {{2, 112, dilated}, {3, 114, takes8}, {4, 202, hybrid(1)}, {5, 203, takes16},
		{6, 203, all(hybrid(1), operand(1, perChannel))}, {7, 211, in(1, i4)}},
	"transpose_conv": {{2, 202, in(1, i8)}, {3, 203, operand(3, func(v *ir.Value) bool { return !v.IsNone() })},
		{4, 213, not(is(activation.name, "NONE"))}, {5, 215, biasTyped(2, 3)}},
	"fully_connected": {{2, 110, is("weights_format", "SHUFFLED4x16INT8")}, {3, 114, hybrid(1)}, {4, 114, takes8},
		{5, 200, set("keep_num_dims")}, {7, 203, takes16}, {9, 203, all(hybrid(1), asymmetrically)}, {10, 211, in(1, i4)},
		{11, 215, biasTyped(0, 2)}, {12, 217, all(hybrid(1), operand(1, perChannel))}, {13, 218, all(takes16, in(1, i4))}},
	"batch_matmul":     quantizedSince(203, 204, feature{4, 205, all(hybrid(1), asymmetrically)}),
	"embedding_lookup": {{4, 218, in(1, i4)}, {4, 218, operand(1, perChannel)}},

	"lstm": {{2, 110, func(op *ir.Op) bool { return op.Is("tfl.basic_lstm") }}, {3, 114, hybrid(2)}, {4, 203, all(hybrid(2), asymmetrically)}},

	"unidirectional_sequence_lstm": append(recurrent(2, 203), feature{4, 212, set("diagonal_recurrent_tensors")}),
	"bidirectional_sequence_lstm":  recurrent(2, 114),
	"rnn":                          recurrent(1, 203),
	"unidirectional_sequence_rnn":  recurrent(1, 203),
	"bidirectional_sequence_rnn":   recurrent(1, 203),
	"svdf":                         {{2, 114, hybrid(1)}, {3, 202, takes8}, {4, 203, all(hybrid(1), asymmetrically)}},

	"add": {{2, 114, takes8}, {3, 204, general16}, {4, 206, in(0, i64)}, {5, 213, plain16}},
	"sub": {{2, 114, takes8}, {3, 203, broadcastsPast4}, {4, 204, in(0, i64)}, {5, 204, general16}},
	"mul": {{2, 114, takes8}, {3, 115, scalesUp}, {4, 203, takes16}, {5, 206, in(0, i64)}, {6, 211, in(0, tensor.Complex64)},
		{7, 213, plain16}, {7, 213, in(0, u32)}},
	"div":                {{2, 203, broadcastsPast4}},
	"floor_div":          {{2, 114, in(0, f32)}, {3, 213, in(0, i8, i16)}},
	"floor_mod":          {{2, 213, in(0, i8, i16)}},
	"maximum":            extremum,
	"minimum":            extremum,
	"squared_difference": {{2, 205, takes8}},
	"equal":              {{2, 114, takes8}, {3, 203, in(0, str)}, {4, 213, takes16}},
	"not_equal":          {{2, 114, takes8}, {3, 203, in(0, str)}},
	"greater":            comparison,
	"less_equal":         comparison,
	"greater_equal":      quantizedSince(114, 213),
	"less":               quantizedSince(114, 213),
	"select":             {{2, 114, in(1, i8)}, {3, 212, rankOver(1, 4)}, {4, 212, in(1, u32)}},
	"select_v2":          {{2, 212, in(1, u32)}},

	"abs":              {{2, 204, in(0, i8, u8)}, {3, 205, takes16}, {4, 206, plain16}, {5, 212, in(0, i32)}},
	"sign":             {{2, 212, in(0, i32)}},
	"exp":              {{2, 212, in(0, i8, i16)}},
	"log":              {{2, 215, in(0, i8, i16)}},
	"rsqrt":            quantizedSince(205, 215),
	"relu":             {{2, 201, in(0, i8, u8)}, {3, 205, takes16}},
	"relu6":            quantizedSince(114, 205),
	"leaky_relu":       {{2, 203, takes16}},
	"gelu":             {{2, 209, in(0, i8, u8)}},
	"tanh":             quantizedSince(114, 203),
	"logistic":         quantizedSince(114, 203),
	"softmax":          quantizedSince(114, 203),
	"log_softmax":      {{2, 114, takes8}},
	"l2_normalization": {{2, 114, takes8}},
	"fake_quant":       {{2, 110, set("narrow_range")}},
	"quantize":         {{2, 115, out(0, i16)}, {3, 207, func(op *ir.Op) bool { return perChannel(op.Result(0)) }}},
	"dequantize":       {{2, 114, takes8}, {3, 115, in(0, i16, f16)}, {5, 207, operand(0, perChannel)}, {6, 218, in(0, i4)}},
	"cast": {{2, 207, either(u32)}, {3, 208, either(i8)}, {4, 209, either(u16)}, {5, 212, either(f16, f64)},
		{6, 215, in(0, i4)}, {7, 217, either(tensor.BFloat16)}},

	"average_pool_2d":         quantizedSince(114, 203),
	"max_pool_2d":             quantizedSince(114, 203),
	"mean":                    quantizedSince(114, 204),
	"sum":                     {{2, 115, takes8}},
	"reduce_max":              quantizedSince(114, 205),
	"reduce_min":              quantizedSince(114, 205),
	"reduce_prod":             {{2, 206, in(0, i8, i16)}},
	"arg_max":                 argument,
	"arg_min":                 argument,
	"topk_v2":                 quantizedSince(114, 213, feature{3, 213, in(1, i16)}, feature{3, 213, out(1, i16)}),
	"resize_bilinear":         {{2, 114, takes8}, {3, 202, set("half_pixel_centers")}, {4, 205, takes16}},
	"resize_nearest_neighbor": {{2, 114, takes8}, {3, 203, set("half_pixel_centers", "align_corners")}, {4, 204, takes16}},

	"concatenation": quantizedSince(114, 203, feature{4, 214, in(0, u32)}),
	"pack":          quantizedSince(114, 203, feature{4, 213, in(0, u32)}),
	"unpack":        {{2, 114, in(0, i8, u8)}, {3, 202, in(0, boolean)}, {4, 203, takes16}},
	"split":         {{2, 114, in(1, i8)}, {3, 114, in(1, i32)}, {4, 203, in(1, i16)}},
	"split_v":       {{2, 203, takes8}},
	"slice":         {{2, 114, takes8}, {3, 114, in(0, str)}, {4, 204, takes16}, {5, 205, rankOver(0, 4)}, {6, 214, in(0, u32)}},
	"strided_slice": {{2, 114, takes8}, {3, 201, in(0, boolean)}, {4, 202, rankOver(0, 4)}, {5, 205, in(0, str)},
		{6, 206, set("ellipsis_mask", "new_axis_mask")}, {7, 214, in(0, u32)}, {8, 214, set("offset")}},
	"dynamic_update_slice": {{2, 217, in(2, i64)}, {3, 219, in(0, f16)}},
	"gather": {{2, 114, takes8}, {3, 115, in(0, boolean)}, {4, 204, takes16}, {5, 205, set("batch_dims")},
		{6, 213, in(1, i16)}, {7, 215, in(0, i4)}},
	"gather_nd":         {{2, 203, in(0, str)}, {3, 205, takes16}, {4, 213, in(1, i16)}, {5, 216, in(0, boolean)}},
	"transpose":         {{2, 114, takes8}, {3, 115, in(0, boolean)}, {4, 203, rankOver(0, 4)}, {5, 204, takes16}, {6, 212, rankOver(0, 5)}},
	"reverse_v2":        {{2, 202, in(0, boolean)}, {3, 205, takes8}},
	"pad":               padded,
	"padv2":             padded,
	"mirror_pad":        quantizedSince(203, 212),
	"tile":              {{2, 202, in(0, str)}, {3, 208, takes8}},
	"squeeze":           {{2, 205, in(0, str)}},
	"broadcast_to":      {{2, 205, all()}, {3, 205, in(0, i8, i16)}},
	"fill":              {{2, 203, in(1, boolean, str)}, {3, 205, in(1, i8, i16)}, {4, 212, in(1, f16)}},
	"range":             {{2, 214, in(0, i64)}},
	"where":             {{2, 208, not(in(0, boolean))}},
	"sparse_to_dense":   {{2, 114, in(2, i64)}, {3, 115, in(2, i8, u8)}},
	"space_to_depth":    {{2, 114, takes8}},
	"depth_to_space":    {{2, 205, takes8}},
	"space_to_batch_nd": batchSpace,
	"batch_to_space_nd": batchSpace,
}
