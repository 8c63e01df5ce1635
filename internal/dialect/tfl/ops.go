// Package tfl declares TensorFlow Lite's ops, under the names that TensorFlow's MLIR dialect gives them.
// A builtin that the dialect lacks takes its schema name in lower case, and so do its options.
package tfl

import (
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
)

const (
	activation = "fused_activation_function "
	asymmetric = "asymmetric_quantize_inputs? "
	window     = "padding stride_h stride_w "
	dilation   = "dilation_h_factor dilation_w_factor "
	clips      = "cell_clip=0.0 proj_clip=0.0 "
	seeds      = "seed=0L seed2=0L"

	intermediates = "input_to_input_intermediate? input_to_forget_intermediate? input_to_cell_intermediate? " +
		"input_to_output_intermediate? effective_hidden_scale_intermediate? "
	lstmWeights = "input_to_input_weights input_to_forget_weights input_to_cell_weights input_to_output_weights " +
		"recurrent_to_input_weights recurrent_to_forget_weights recurrent_to_cell_weights recurrent_to_output_weights " +
		"cell_to_input_weights cell_to_forget_weights cell_to_output_weights " +
		"input_gate_bias forget_gate_bias cell_bias output_gate_bias projection_weights projection_bias "
	lstmOperands = "input " + lstmWeights + "input_activation_state input_cell_state " +
		"input_layer_norm_coefficients forget_layer_norm_coefficients cell_layer_norm_coefficients output_layer_norm_coefficients"
	auxWeights = "aux_input_to_input_weights aux_input_to_forget_weights aux_input_to_cell_weights aux_input_to_output_weights "

	pure        = ir.Pure
	elementwise = ir.Pure | ir.Elementwise
	commutative = elementwise | ir.Commutative
	constant    = ir.Pure | ir.Constant
	effectful   = ir.Trait(0)
)

// ops has one row for each group of ops with the same form. See declare for the notation.
var ops = []struct {
	names, operands, results, attrs string
	traits                          ir.Trait
	regions                         int
}{
	{"pseudo_const", "", "output", "value", constant, 0},
	{"pseudo_qconst", "", "output", "qtype value", constant, 0},
	{"pseudo_sparse_const", "", "output", "value s_param compressed_data", constant, 0},
	{"pseudo_sparse_qconst", "", "output", "qtype value s_param compressed_data", constant, 0},
	{"external_const", "", "output", "buffer_index?", pure, 0},
	{"no_value", "", "none_val", "value?", constant, 0},

	{"abs ceil cos elu exp floor hard_swish log logical_not logistic neg relu relu6 relu_0_to_1 relu_n1_to_1 " +
		"round rsqrt sign sin sqrt square tanh cast complex_abs real imag", "x", "y", "", elementwise, 0},
	{"gelu", "input", "output", "approximate=false", elementwise, 0},
	{"leaky_relu", "input", "output", "alpha", elementwise, 0},
	{"add mul", "lhs rhs", "output", activation, commutative, 0},
	{"sub div", "lhs rhs", "output", activation, elementwise, 0},
	{"maximum minimum equal not_equal bitwise_xor", "lhs rhs", "output", "", commutative, 0},
	{"atan2 floor_div floor_mod greater greater_equal less less_equal logical_and logical_or pow right_shift " +
		"squared_difference", "lhs rhs", "output", "", elementwise, 0},
	{"prelu", "input alpha", "output", "", pure, 0},
	{"add_n", "inputs...", "sum", "", pure, 0},
	{"select", "condition x y", "output", "", pure, 0},
	{"select_v2", "condition x y", "output", "", elementwise, 0},

	{"quantize", "input", "output", "qtype", pure, 0},
	{"dequantize densify", "input", "output", "", pure, 0},
	{"fake_quant", "input", "output", "min max num_bits narrow_range", pure, 0},
	{"NumericVerify", "input ref", "output", "tolerance=0.1 log_if_failed=false", effectful, 0},

	{"conv_2d", "input filter bias", "output", dilation + activation + window, pure, 0},
	{"depthwise_conv_2d", "input filter bias", "output", dilation + activation + window + "depth_multiplier", pure, 0},
	{"conv_3d", "input filter bias", "output", dilation + activation + window + "dilation_d_factor stride_d", pure, 0},
	{"transpose_conv", "output_shape weights input bias", "output", window + activation, pure, 0},
	{"conv_3d_transpose", "output_shape filter input bias", "output", dilation + activation + window + "dilation_d_factor stride_d", pure, 0},
	{"fully_connected", "input filter bias", "output...", activation + asymmetric + "weights_format keep_num_dims", pure, 0},
	{"batch_matmul", "x y", "output", "adj_x=false adj_y=false " + asymmetric, pure, 0},
	{"average_pool_2d max_pool_2d l2_pool_2d", "input", "output", "filter_height filter_width " + window + activation, pure, 0},
	{"reduce_window", "input init_value window_shape window_strides window_dilations", "output", "reduce_function", pure, 0},
	{"l2_normalization", "input", "output", activation, pure, 0},
	{"local_response_normalization", "input", "output", "radius bias alpha beta", pure, 0},
	{"softmax", "input", "output", "beta", pure, 0},
	{"log_softmax", "input", "output", "", pure, 0},
	{"resize_bilinear resize_nearest_neighbor", "input size", "output", "align_corners half_pixel_centers=false", pure, 0},
	{"rfft2d", "input fft_length", "output", "", pure, 0},

	{"mean sum reduce_all reduce_any reduce_max reduce_min reduce_prod", "input axes", "output", "keep_dims", pure, 0},
	{"arg_max arg_min", "input dim", "output", "", pure, 0},
	{"cumsum", "input axis", "output", "exclusive=false reverse=false", pure, 0},
	{"segment_sum", "input segment_ids", "output", "", pure, 0},
	{"unsorted_segment_max unsorted_segment_min unsorted_segment_prod unsorted_segment_sum", "input segment_ids num_segments", "output", "", pure, 0},
	{"topk_v2", "input k", "values indices", "", pure, 0},
	{"unique", "input", "output idx", "", pure, 0},
	{"bucketize", "input", "output", "boundaries", pure, 0},
	{"non_max_suppression_v4", "boxes scores max_output_size iou_threshold score_threshold", "selected_indices valid_outputs", "", pure, 0},
	{"non_max_suppression_v5", "boxes scores max_output_size iou_threshold score_threshold soft_nms_sigma",
		"selected_indices selected_scores valid_outputs", "", pure, 0},

	{"shape rank zeros_like where bitcast matrix_diag", "input", "output", "", pure, 0},
	{"reshape broadcast_to", "input shape", "output", "", pure, 0},
	{"broadcast_args", "s0 s1", "r0", "", pure, 0},
	{"expand_dims", "input dim", "output", "", pure, 0},
	{"squeeze", "input", "output", "squeeze_dims?", pure, 0},
	{"transpose", "input perm", "output", "", pure, 0},
	{"tile", "input multiples", "output", "", pure, 0},
	{"fill", "dims input", "result", "", pure, 0},
	{"range", "start limit delta", "result", "", pure, 0},
	{"one_hot", "indices depth on_value off_value", "output", "axis", pure, 0},
	{"concatenation", "values...", "output", "axis " + activation, pure, 0},
	{"pack", "values...", "output", "values_count axis", pure, 0},
	{"unpack", "input", "outputs...", "num axis", pure, 0},
	{"split", "split_dim value", "outputs...", "num_splits", pure, 0},
	{"split_v", "value size_splits split_dim", "outputs...", "num_splits", pure, 0},
	{"slice", "input begin size", "output", "", pure, 0},
	{"strided_slice", "input begin end strides", "output", "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset=false", pure, 0},
	{"dynamic_update_slice", "operand update start_indices", "output", "", pure, 0},
	{"pad", "input padding", "output", "", pure, 0},
	{"padv2", "input padding constant_values", "output", "", pure, 0},
	{"mirror_pad", "input pad", "output", "mode", pure, 0},
	{"dilate", "input dilations padding_value", "output", "", pure, 0},
	{"reverse_v2", "input axis", "output", "", pure, 0},
	{"reverse_sequence", "input seq_lengths", "output", "seq_dim batch_dim", pure, 0},
	{"depth_to_space space_to_depth", "input", "output", "block_size", pure, 0},
	{"batch_to_space_nd", "input block_shape indices", "output", "", pure, 0},
	{"space_to_batch_nd", "input block_shape paddings", "output", "", pure, 0},
	{"matrix_set_diag", "input diagonal", "result", "", pure, 0},
	{"gather", "params indices", "output", "axis batch_dims=0", pure, 0},
	{"gather_nd", "params indices", "output", "", pure, 0},
	{"scatter_nd", "indices updates shape", "output", "", pure, 0},
	{"sparse_to_dense", "sparse_indices output_shape sparse_values default_value", "dense", "", pure, 0},

	{"embedding_lookup", "lookup value", "output", "", pure, 0},
	{"embedding_lookup_sparse", "ids indices dense_shape weights value", "output", "combiner", pure, 0},
	{"hashtable_lookup", "lookup key value", "output hits", "", pure, 0},
	{"lsh_projection", "hash input weight", "output", "type", pure, 0},
	{"skip_gram", "input", "output", "ngram_size max_skip_size include_all_ngrams", pure, 0},

	{"basic_lstm", "data_input prev_activ_input weights_input biases_input prev_state_input",
		"activ_output state_output concat_temp activ_temp", "fused_activation_function=TANH kernel_type? " + clips, pure, 0},
	{"lstm", lstmOperands, "output", activation + clips + "kernel_type? " + asymmetric + intermediates, effectful, 0},
	{"unidirectional_sequence_lstm", lstmOperands, "output",
		activation + clips + "time_major diagonal_recurrent_tensors? " + asymmetric + intermediates, effectful, 0},
	{"bidirectional_sequence_lstm", "input " + bothWays(lstmWeights) + bothWays("input_activation_state input_cell_state") +
		"aux_input " + bothWays(auxWeights), "fw_output bw_output?", activation + clips + "merge_outputs time_major " + asymmetric, effectful, 0},
	{"rnn", "input input_to_input_weights recurrent_to_input_weights input_gate_bias hidden_state", "output", activation + asymmetric, effectful, 0},
	{"unidirectional_sequence_rnn", "input input_to_input_weights recurrent_to_input_weights input_gate_bias hidden_state",
		"output", "time_major " + activation + asymmetric, effectful, 0},
	{"bidirectional_sequence_rnn", "input " + bothWays("weights recurrent_weights bias hidden_state") + "aux_input " + bothWays("aux_weights"),
		"fw_output bw_output?", "time_major merge_outputs " + activation + asymmetric, effectful, 0},
	{"svdf", "input feature_weights time_weights input_gate_bias activation_state", "output", "rank " + activation + asymmetric, effectful, 0},

	{"random_uniform random_standard_normal", "shape", "out", seeds, effectful, 0},
	{"multinomial", "logits num_samples", "out", seeds, effectful, 0},
	{"var_handle", "", "resource_handle", "container= shared_name=", effectful, 0},
	{"read_variable", "resource_id", "result", "", effectful, 0},
	{"assign_variable", "resource_id value", "", "", effectful, 0},
	{"hashtable", "", "out", "table_id key_dtype value_dtype", effectful, 0},
	{"hashtable_find", "hash_table keys default_value", "out", "", effectful, 0},
	{"hashtable_import", "hash_table keys values", "", "", effectful, 0},
	{"hashtable_size", "hash_table", "out", "", effectful, 0},

	{"call_once", "", "", "session_init_function", effectful, 0},
	{"if", "cond", "results...", "", ir.Transparent, 2},
	{"while", "input...", "output...", "is_stateless=false", ir.Transparent, 2},
	{"yield", "operands...", "", "", pure | ir.Terminator, 0},
	{"control_node", "control_inputs...", "outputs...", "", effectful, 1},
	{"custom", "input...", "output...", "custom_code custom_option", effectful, 0},
	{"custom_tf", "input...", "output...", "", ir.Transparent | ir.Isolated, 1},
	{"poly_call", "input...", "output...", "", effectful, 1},
}

func init() {
	for _, row := range ops {
		for name := range strings.FieldsSeq(row.names) {
			ir.Register(withSyntax(ir.OpDef{
				Name: "tfl." + name, Operands: strings.TrimSpace(row.operands), Results: row.results,
				Attrs: ir.DeclareAttrs(row.attrs, literal), Traits: row.traits, Regions: row.regions,
			}))
		}
	}
}

// bothWays names a list of operands for the forward direction and then for the backward one.
func bothWays(names string) string {
	list := strings.Fields(names)
	return "fw_" + strings.Join(list, " fw_") + " bw_" + strings.Join(list, " bw_") + " "
}

// literal reads an attribute's default: a bool, an i32, an i64 (1L), an f32 (1.0) or else a string.
func literal(text string) ir.Attr {
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, "L"), 64)
	switch {
	case text == "true" || text == "false":
		return ir.BoolAttr(text == "true")
	case err != nil:
		return ir.StringAttr(text)
	case strings.HasSuffix(text, "L"):
		return ir.I64Attr(int(number))
	case strings.Contains(text, "."):
		return ir.F32Attr(number)
	}
	return ir.I32Attr(int(number))
}
