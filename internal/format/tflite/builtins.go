package tflite

import (
	"slices"
	"strings"
)

// builtin maps one operator of the schema to an op.
type builtin struct {
	name    string  // without "tfl."
	since   Release // the first runtime that has it
	options int     // the type of its options table: in BuiltinOptions, or second + its place in BuiltinOptions2
	fields  []field // by slot
}

const second = 1 << 8

var (
	activation = enum("fused_activation_function", "NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")
	asymmetric = flag("asymmetric_quantize_inputs")
	padding    = enum("padding", "SAME", "VALID")
	strideW    = integer("stride_w")
	strideH    = integer("stride_h")
	dilationW  = integer("dilation_w_factor").or(1)
	dilationH  = integer("dilation_h_factor").or(1)
	axis       = integer("axis")
	cellClip   = number("cell_clip")
	projClip   = number("proj_clip")
	timeMajor  = flag("time_major")

	pool    = fields(padding, strideW, strideH, integer("filter_width"), integer("filter_height"), activation)
	conv3D  = fields(padding, integer("stride_d"), strideW, strideH, activation, integer("dilation_d_factor").or(1), dilationW, dilationH)
	reducer = fields(flag("keep_dims"))
	seeds   = fields(long("seed"), long("seed2"))
	lstm    = fields(activation, cellClip, projClip, enum("kernel_type", "FULL", "BASIC").as("tfl", "lstm_kernel_type_attr"), asymmetric)
)

func fields(list ...field) []field { return list }

const customCode = 32

// builtins is indexed by the schema's BuiltinOperator. The gaps are codes that no runtime ever ran.
var builtins = [...]builtin{
	0:   {"add", 105, 11, fields(activation, powerOfTwoScale)},
	1:   {"average_pool_2d", 105, 5, pool},
	2:   {"concatenation", 105, 10, fields(axis, activation)},
	3:   {"conv_2d", 105, 1, fields(padding, strideW, strideH, activation, dilationW, dilationH, biasType(0, 2))},
	4:   {"depthwise_conv_2d", 105, 2, fields(padding, strideW, strideH, integer("depth_multiplier"), activation, dilationW, dilationH)},
	5:   {"depth_to_space", 201, 94, fields(integer("block_size"))},
	6:   {"dequantize", 113, 0, nil},
	7:   {"embedding_lookup", 113, 0, nil},
	8:   {"floor", 109, 0, nil},
	9:   {"fully_connected", 105, 8, fields(activation, enum("weights_format", "DEFAULT", "SHUFFLED4x16INT8"), flag("keep_num_dims"), asymmetric, biasType(0, 2))},
	10:  {"hashtable_lookup", 105, 0, nil},
	11:  {"l2_normalization", 105, 12, fields(activation)},
	12:  {"l2_pool_2d", 105, 5, pool},
	13:  {"local_response_normalization", 105, 13, fields(integer("radius"), number("bias"), number("alpha"), number("beta"))},
	14:  {"logistic", 114, 0, nil},
	15:  {"lsh_projection", 105, 4, fields(enum("type", "UNKNOWN", "SPARSE", "DENSE"))},
	16:  {"lstm", 107, 14, lstm},
	17:  {"max_pool_2d", 105, 5, pool},
	18:  {"mul", 105, 21, fields(activation)},
	19:  {"relu", 105, 0, nil},
	20:  {"relu_n1_to_1", 105, 0, nil},
	21:  {"relu6", 105, 0, nil},
	22:  {"reshape", 105, 0, nil},
	23:  {"resize_bilinear", 107, 15, fields(unused, unused, flag("align_corners"), flag("half_pixel_centers"))},
	24:  {"rnn", 105, 7, fields(activation, asymmetric)},
	25:  {"softmax", 105, 9, fields(number("beta"))},
	26:  {"space_to_depth", 105, 19, fields(integer("block_size"))},
	27:  {"svdf", 105, 6, fields(integer("rank"), activation, asymmetric)},
	28:  {"tanh", 114, 0, nil},
	30:  {"skip_gram", 105, 18, fields(integer("ngram_size"), integer("max_skip_size"), flag("include_all_ngrams"))},
	32:  {"custom", 0, 0, nil},
	33:  {"embedding_lookup_sparse", 105, 20, fields(enum("combiner", "SUM", "MEAN", "SQRTN"))},
	34:  {"pad", 105, 22, nil},
	35:  {"unidirectional_sequence_rnn", 114, 31, fields(timeMajor, activation, asymmetric)},
	36:  {"gather", 106, 23, fields(axis, integer("batch_dims"))},
	37:  {"batch_to_space_nd", 106, 24, nil},
	38:  {"space_to_batch_nd", 106, 25, nil},
	39:  {"transpose", 106, 26, nil},
	40:  {"mean", 106, 27, reducer},
	41:  {"sub", 106, 28, fields(activation, powerOfTwoScale)},
	42:  {"div", 106, 29, fields(activation)},
	43:  {"squeeze", 106, 30, fields(integers("squeeze_dims"))},
	44:  {"unidirectional_sequence_lstm", 113, 71, fields(activation, cellClip, projClip, timeMajor, asymmetric, flag("diagonal_recurrent_tensors"))},
	45:  {"strided_slice", 106, 32, fields(integer("begin_mask"), integer("end_mask"), integer("ellipsis_mask"), integer("new_axis_mask"), integer("shrink_axis_mask"), flag("offset"))},
	46:  {"bidirectional_sequence_rnn", 114, 70, fields(timeMajor, activation, flag("merge_outputs"), asymmetric)},
	47:  {"exp", 107, 33, nil},
	48:  {"topk_v2", 107, 34, nil},
	49:  {"split", 105, 35, fields(integer("num_splits"))},
	50:  {"log_softmax", 114, 36, nil},
	52:  {"bidirectional_sequence_lstm", 114, 69, fields(activation, cellClip, projClip, flag("merge_outputs"), timeMajor.or(1), asymmetric)},
	53:  {"cast", 105, 0, nil},
	54:  {"prelu", 108, 0, nil},
	55:  {"maximum", 114, 39, nil},
	56:  {"arg_max", 109, 40, fields(resultType(0))},
	57:  {"minimum", 114, 39, nil},
	58:  {"less", 114, 41, nil},
	59:  {"neg", 109, 42, nil},
	60:  {"padv2", 109, 43, nil},
	61:  {"greater", 114, 44, nil},
	62:  {"greater_equal", 114, 45, nil},
	63:  {"less_equal", 114, 46, nil},
	64:  {"select", 114, 47, nil},
	65:  {"slice", 114, 48, nil},
	66:  {"sin", 109, 0, nil},
	67:  {"transpose_conv", 109, 49, fields(padding, strideW, strideH, activation, biasType(2, 3))},
	68:  {"sparse_to_dense", 109, 50, nil},
	69:  {"tile", 110, 51, nil},
	70:  {"expand_dims", 110, 52, nil},
	71:  {"equal", 114, 53, nil},
	72:  {"not_equal", 114, 54, nil},
	73:  {"log", 114, 0, nil},
	74:  {"sum", 110, 27, reducer},
	75:  {"sqrt", 110, 0, nil},
	76:  {"rsqrt", 110, 0, nil},
	77:  {"shape", 110, 55, fields(resultType(0))},
	78:  {"pow", 110, 56, nil},
	79:  {"arg_min", 109, 57, fields(resultType(0))},
	80:  {"fake_quant", 105, 58, fields(number("min"), number("max"), integer("num_bits"), flag("narrow_range"))},
	81:  {"reduce_prod", 111, 27, reducer},
	82:  {"reduce_max", 111, 27, reducer},
	83:  {"pack", 111, 59, fields(integer("values_count"), axis)},
	84:  {"logical_or", 111, 60, nil},
	85:  {"one_hot", 111, 61, fields(axis)},
	86:  {"logical_and", 111, 62, nil},
	87:  {"logical_not", 111, 63, nil},
	88:  {"unpack", 111, 64, fields(integer("num"), axis)},
	89:  {"reduce_min", 111, 27, reducer},
	90:  {"floor_div", 114, 65, nil},
	91:  {"reduce_any", 111, 27, reducer},
	92:  {"square", 112, 66, nil},
	93:  {"zeros_like", 112, 67, nil},
	94:  {"fill", 113, 68, nil},
	95:  {"floor_mod", 113, 72, nil},
	96:  {"range", 113, 73, nil},
	97:  {"resize_nearest_neighbor", 113, 74, fields(flag("align_corners"), flag("half_pixel_centers"))},
	98:  {"leaky_relu", 113, 75, fields(number("alpha"))},
	99:  {"squared_difference", 113, 76, nil},
	100: {"mirror_pad", 113, 77, fields(enum("mode", "REFLECT", "SYMMETRIC").as("tfl", "mirror_pad_attr"))},
	101: {"abs", 113, 78, nil},
	102: {"split_v", 113, 79, fields(integer("num_splits"))},
	103: {"unique", 114, 80, fields(resultType(1).or(2))},
	104: {"ceil", 114, 0, nil},
	105: {"reverse_v2", 114, 81, nil},
	106: {"add_n", 114, 82, nil},
	107: {"gather_nd", 114, 83, nil},
	108: {"cos", 114, 84, nil},
	109: {"where", 114, 85, nil},
	110: {"rank", 114, 86, nil},
	111: {"elu", 114, 0, nil},
	112: {"reverse_sequence", 114, 87, fields(integer("seq_dim"), integer("batch_dim"))},
	113: {"matrix_diag", 114, 88, nil},
	114: {"quantize", 114, 0, nil},
	115: {"matrix_set_diag", 114, 90, nil},
	116: {"round", 114, 0, nil},
	117: {"hard_swish", 115, 0, nil},
	118: {"if", 115, 92, fields(region(0), region(1))},
	119: {"while", 115, 93, fields(region(0), region(1))},
	120: {"non_max_suppression_v4", 201, 95, nil},
	121: {"non_max_suppression_v5", 201, 96, nil},
	122: {"scatter_nd", 201, 97, nil},
	123: {"select_v2", 202, 98, nil},
	124: {"densify", 202, 99, nil},
	125: {"segment_sum", 202, 100, nil},
	126: {"batch_matmul", 203, 101, fields(flag("adj_x"), flag("adj_y"), asymmetric)},
	128: {"cumsum", 204, 102, fields(flag("exclusive"), flag("reverse"))},
	129: {"call_once", 205, 103, fields(function("session_init_function"))},
	130: {"broadcast_to", 205, 104, nil},
	131: {"rfft2d", 205, 105, nil},
	132: {"conv_3d", 205, 106, conv3D},
	133: {"imag", 205, 0, nil},
	134: {"real", 205, 0, nil},
	135: {"complex_abs", 205, 0, nil},
	136: {"hashtable", 205, 107, fields(integer("table_id"), elementType("key_dtype"), elementType("value_dtype"))},
	137: {"hashtable_find", 205, 108, nil},
	138: {"hashtable_import", 205, 109, nil},
	139: {"hashtable_size", 205, 110, nil},
	140: {"reduce_all", 206, 27, reducer},
	141: {"conv_3d_transpose", 206, 106, conv3D},
	142: {"var_handle", 206, 111, fields(text("container"), text("shared_name"))},
	143: {"read_variable", 206, 112, nil},
	144: {"assign_variable", 206, 113, nil},
	145: {"broadcast_args", 206, 0, nil},
	146: {"random_standard_normal", 208, 114, seeds},
	147: {"bucketize", 208, 115, fields(numbers("boundaries"))},
	148: {"random_uniform", 208, 114, seeds},
	149: {"multinomial", 208, 114, seeds},
	150: {"gelu", 209, 116, fields(flag("approximate"))},
	151: {"dynamic_update_slice", 209, 117, nil},
	152: {"relu_0_to_1", 210, 0, nil},
	153: {"unsorted_segment_prod", 210, 118, nil},
	154: {"unsorted_segment_max", 210, 119, nil},
	155: {"unsorted_segment_sum", 210, 121, nil},
	156: {"atan2", 210, 122, nil},
	157: {"unsorted_segment_min", 211, 120, nil},
	158: {"sign", 211, 123, nil},
	159: {"bitcast", 213, 124, nil},
	160: {"bitwise_xor", 213, 125, nil},
	161: {"right_shift", 213, 126, nil},
	162: {"stablehlo.logistic", 0, 0, nil},
	163: {"stablehlo.add", 216, 0, nil},
	164: {"stablehlo.divide", 0, 0, nil},
	165: {"stablehlo.multiply", 216, 0, nil},
	166: {"stablehlo.maximum", 216, 0, nil},
	167: {"stablehlo.reshape", 0, 0, nil},
	168: {"stablehlo.clamp", 0, 0, nil},
	169: {"stablehlo.concatenate", 0, second + 1, fields(long("dimension"))},
	170: {"stablehlo.broadcast_in_dim", 0, second + 2, fields(longs("broadcast_dimensions"))},
	171: {"stablehlo.convolution", 0, second + 4, fields(longs("window_strides"), spatialPadding, longs("lhs_dilation"), longs("rhs_dilation"), reversal,
		convPart(long("input_batch_dimension")), convPart(long("input_feature_dimension")), convPart(longs("input_spatial_dimensions")),
		convPart(long("kernel_input_feature_dimension")), convPart(long("kernel_output_feature_dimension")), convPart(longs("kernel_spatial_dimensions")),
		convPart(long("output_batch_dimension")), convPart(long("output_feature_dimension")), convPart(longs("output_spatial_dimensions")),
		long("feature_group_count"), long("batch_group_count"))},
	172: {"stablehlo.slice", 0, second + 3, fields(longs("start_indices"), longs("limit_indices"), longs("strides"))},
	174: {"stablehlo.reduce", 0, second + 6, fields(longs("dimensions"), region(0))},
	175: {"stablehlo.abs", 0, 0, nil},
	176: {"stablehlo.and", 217, 0, nil},
	177: {"stablehlo.cosine", 0, 0, nil},
	178: {"stablehlo.exponential", 0, 0, nil},
	179: {"stablehlo.floor", 0, 0, nil},
	180: {"stablehlo.log", 0, 0, nil},
	181: {"stablehlo.minimum", 216, 0, nil},
	182: {"stablehlo.negate", 0, 0, nil},
	183: {"stablehlo.or", 0, 0, nil},
	184: {"stablehlo.power", 0, 0, nil},
	185: {"stablehlo.remainder", 0, 0, nil},
	186: {"stablehlo.rsqrt", 0, 0, nil},
	187: {"stablehlo.select", 0, 0, nil},
	188: {"stablehlo.subtract", 0, 0, nil},
	189: {"stablehlo.tanh", 0, 0, nil},
	190: {"stablehlo.scatter", 215, second + 7, fields(flag("indices_are_sorted"), scatterPart(longs("update_window_dims")),
		scatterPart(longs("inserted_window_dims")), scatterPart(longs("scatter_dims_to_operand_dims")),
		scatterPart(long("index_vector_dim")), flag("unique_indices"), region(0))},
	191: {"stablehlo.compare", 0, second + 8, fields(
		enum("comparison_direction", "EQ", "NE", "GE", "GT", "LE", "LT").as("stablehlo", "comparison_direction").wide(),
		enum("compare_type", "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED").as("stablehlo", "comparison_type").wide())},
	192: {"stablehlo.convert", 0, 0, nil},
	193: {"stablehlo.dynamic_slice", 0, second + 9, fields(longs("slice_sizes"))},
	194: {"stablehlo.dynamic_update_slice", 0, 0, nil},
	195: {"stablehlo.pad", 216, second + 10, fields(longs("edge_padding_low"), longs("edge_padding_high"), longs("interior_padding"))},
	196: {"stablehlo.iota", 0, second + 11, fields(long("iota_dimension"))},
	197: {"stablehlo.dot_general", 0, second + 12, fields(dotPart(longs("lhs_batching_dimensions")), dotPart(longs("rhs_batching_dimensions")),
		dotPart(longs("lhs_contracting_dimensions")), dotPart(longs("rhs_contracting_dimensions")))},
	198: {"stablehlo.reduce_window", 216, second + 13, fields(longs("window_dimensions"), perAxis("window_strides", 1, 1),
		perAxis("base_dilations", 1, 1), perAxis("window_dilations", 1, 1), perAxis("padding", 2, 0), region(0))},
	199: {"stablehlo.sort", 0, second + 14, fields(long("dimension"), flag("is_stable"), region(0))},
	200: {"stablehlo.while", 0, second + 15, fields(region(0), region(1))},
	201: {"stablehlo.gather", 216, second + 16, fields(gatherPart(longs("offset_dims")), gatherPart(longs("collapsed_slice_dims")),
		gatherPart(longs("start_index_map")), gatherPart(long("index_vector_dim")), longs("slice_sizes"), flag("indices_are_sorted"))},
	202: {"stablehlo.transpose", 0, second + 17, fields(longs("permutation"))},
	203: {"dilate", 215, second + 18, nil},
	204: {"stablehlo.rng_bit_generator", 215, second + 19, fields(enum("rng_algorithm", "DEFAULT", "PHILOX", "THREE_FRY").as("stablehlo", "rng_algorithm"))},
	205: {"reduce_window", 215, second + 20, fields(enum("reduce_function", "UNSUPPORTED", "ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY").wide())},
	206: {"stablehlo.composite", 217, second + 21, fields(text("name"), symbol("decomposition"), text("tfl.composite_attributes"), unused, integer("version"))},
	207: {"stablehlo.shift_left", 217, second + 22, nil},
	208: {"stablehlo.cbrt", 0, 0, nil},
	209: {"stablehlo.case", 217, second + 23, fields(regions)},
}

// opNames holds each builtin's full name, and codes is its inverse, with the ops that share a code.
var opNames, codes = func() (names [len(builtins)]string, codes map[string]int) {
	codes = map[string]int{}
	for code, b := range builtins {
		if names[code] = b.name; b.name != "" && !strings.Contains(b.name, ".") {
			names[code] = "tfl." + b.name
		}
		codes[names[code]] = code
	}
	for alias, name := range map[string]string{"tfl.basic_lstm": "tfl.lstm", "tf.If": "tfl.if", "tf.While": "tfl.while"} {
		codes[alias] = codes[name]
	}
	return names, codes
}()

// Builtins returns the names of the ops that a file can hold and that a TFLite release runs.
func Builtins() []string {
	var names []string
	for code, b := range builtins {
		if b.since > 0 {
			names = append(names, opNames[code])
		}
	}
	return slices.Sorted(slices.Values(names))
}
