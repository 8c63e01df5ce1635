// Package stablehlo declares StableHLO, its client dialect CHLO, and the check ops of StableHLO's tests.
package stablehlo

import (
	"cmp"
	"strings"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// The ops that other packages create most.
const (
	Constant = "stablehlo.constant"
	Return   = "stablehlo.return"
)

// row declares ops that differ only in name.
type row struct {
	names    string // separated by spaces; in stablehlo unless they hold a dot
	operands string
	results  string // "result" if empty; "-" for none
	attrs    string // "name?" is optional
	syntax   string
	regions  int
	traits   ir.Trait // besides Pure, or Transparent if there are regions
	effect   bool     // not Pure after all
	elements classes  // what the first operand may hold; anything if empty
	shape    func(op *ir.Op) tensor.Shape
	check    func(op *ir.Op)
}

const (
	same       = " <operands><attrs> : <same>"
	functional = " <operands><attrs> : <functional>"
	typesAfter = "<attrs> : <functional>"
	arrow      = " <operands><attrs> : <types> -> <results>"

	convAttrs = "window_strides? lhs_dilation? rhs_dilation? window_reversal? dimension_numbers feature_group_count batch_group_count precision_config?"
	groups    = "replica_groups channel_handle? use_global_device_ids?"
	transfer  = "channel_handle is_host_transfer? source_target_pairs?"
	precision = "{{, precision = $precision_config:precision}}"
)

func unary(names string, elements classes) row {
	return row{names: names, operands: "operand", syntax: same, traits: ir.Elementwise, elements: elements, shape: sameShape, check: sameElements}
}

func binary(names string, elements classes, traits ir.Trait) row {
	r := unary(names, elements)
	r.operands, r.traits = "lhs rhs", r.traits|traits
	return r
}

// retyping is an elementwise op whose result has an element type of its own.
func retyping(names, syntax string, elements classes) row {
	return row{names: names, operands: "operand", syntax: syntax, traits: ir.Elementwise, elements: elements, shape: sameShape}
}

func (r row) with(attrs, syntax string) row {
	r.attrs, r.syntax = attrs, syntax
	return r
}

var elementwiseOps = []row{
	unary("cbrt cosine exp2 exponential exponential_minus_one log log2 log_plus_one logistic rsqrt sine sqrt tan tanh", "fc").with("result_accuracy?", same),
	unary("ceil floor round_nearest_afz round_nearest_even", "f"),
	unary("negate", "ifc"), unary("sign", "ifc"), unary("not", "bi"), unary("popcnt count_leading_zeros", "i"),
	unary("reduce_precision", "f").with("exponent_bits mantissa_bits", " $operand, format = <format><attrs> : <same>"),
	retyping("abs", same, "ifc"), retyping("real imag", same, "fc"), retyping("is_finite", functional, "f"),
	retyping("convert uniform_quantize uniform_dequantize", same, ""),
	binary("add multiply maximum minimum", "bifc", ir.Commutative), binary("and or xor", "bi", ir.Commutative),
	binary("subtract divide remainder power", "ifc", 0), binary("atan2", "fc", 0),
	binary("shift_left shift_right_arithmetic shift_right_logical", "i", 0),
	{names: "complex", operands: "lhs rhs", syntax: " <operands><attrs> : <complex>", traits: ir.Elementwise, elements: "f", shape: sameShape},
	{
		names: "compare", operands: "lhs rhs", attrs: "comparison_direction compare_type?", traits: ir.Elementwise, shape: sameShape, check: checkCompare,
		syntax: " $comparison_direction:direction, <operands>{{, $compare_type:comparison}}" + typesAfter,
	},
	{names: "select", operands: "pred on_true on_false", syntax: " <operands><attrs> : <select>", traits: ir.Elementwise, elements: "b", shape: selectShape},
	{names: "fma", operands: "a b c", syntax: same, traits: ir.Elementwise, elements: "f", shape: sameShape, check: sameElements},
	{names: "clamp", operands: "min operand max", syntax: same, traits: ir.Elementwise, shape: selectShape, check: sameElements},
}

var movementOps = []row{
	{names: "constant", attrs: "value", syntax: "<constant>", traits: ir.Constant, shape: constantShape},
	{names: "iota", attrs: "iota_dimension", syntax: " dim = $iota_dimension:int<attrs> : <results>", check: checkIota},
	{names: "dynamic_iota", operands: "output_shape", attrs: "iota_dimension", syntax: " <operands>, dim = $iota_dimension:int" + typesAfter, check: checkIota},
	{names: "bitcast_convert", operands: "operand", syntax: functional},
	{names: "reshape", operands: "operand", syntax: functional, check: checkReshape},
	{names: "dynamic_reshape", operands: "operand output_shape", syntax: functional},
	{names: "broadcast", operands: "operand", attrs: "broadcast_sizes", syntax: " <operands>, sizes = $broadcast_sizes:list" + typesAfter, shape: broadcastShape},
	{
		names: "broadcast_in_dim", operands: "operand", attrs: "broadcast_dimensions", check: checkBroadcast,
		syntax: " <operands>, dims = $broadcast_dimensions:list" + typesAfter,
	},
	{
		names: "dynamic_broadcast_in_dim", operands: "operand output_dimensions", check: checkBroadcast,
		attrs:  "broadcast_dimensions known_expanding_dimensions? known_nonexpanding_dimensions?",
		syntax: " <operands>, dims = $broadcast_dimensions:list" + typesAfter,
	},
	{names: "transpose", operands: "operand", attrs: "permutation", syntax: " <operands>, dims = $permutation:list" + typesAfter, shape: transposeShape, check: sameElements},
	{names: "reverse", operands: "operand", attrs: "dimensions", syntax: " <operands>, dims = $dimensions:list<attrs> : <same>", shape: reverseShape, check: sameElements},
	{names: "concatenate", operands: "inputs...", attrs: "dimension", syntax: " <operands>, dim = $dimension:int" + typesAfter, shape: concatenateShape, check: sameElements},
	{names: "slice", operands: "operand", attrs: "start_indices limit_indices strides", syntax: " <operands> <ranges>" + typesAfter, shape: sliceShape, check: sameElements},
	{names: "real_dynamic_slice", operands: "operand start_indices limit_indices strides", syntax: functional},
	{names: "dynamic_slice", operands: "operand start_indices...", attrs: "slice_sizes", syntax: " <operands>, sizes = $slice_sizes:list" + typesAfter, shape: dynamicSliceShape},
	{names: "dynamic_update_slice", operands: "operand update start_indices...", syntax: functional, shape: dynamicUpdateShape},
	{
		names: "pad", operands: "operand padding_value", attrs: "edge_padding_low edge_padding_high interior_padding", shape: padShape, check: sameElements,
		syntax: " <operands>, low = $edge_padding_low:list, high = $edge_padding_high:list, interior = $interior_padding:list" + typesAfter,
	},
	{names: "dynamic_pad", operands: "operand padding_value edge_padding_low edge_padding_high interior_padding", syntax: functional},
	{names: "gather", operands: "operand start_indices", attrs: "dimension_numbers slice_sizes indices_are_sorted?", shape: gatherShape},
	{names: "dynamic_gather", operands: "operand start_indices slice_sizes", attrs: "dimension_numbers indices_are_sorted?", shape: gatherShape},
	{names: "torch_index_select", operands: "operand index", attrs: "dim batch_dims"},
	{names: "get_dimension_size", operands: "operand", attrs: "dimension", syntax: " <operands>, dim = $dimension:int" + typesAfter, check: checkDimension},
	{names: "set_dimension_size", operands: "operand size", attrs: "dimension", syntax: " <operands>, dim = $dimension:int" + typesAfter, check: checkDimension},
}

var arithmeticOps = []row{
	{names: "dot", operands: "lhs rhs", attrs: "precision_config?", syntax: " <operands>" + precision + typesAfter, shape: dotShape},
	{
		names: "dot_general", operands: "lhs rhs", attrs: "dot_dimension_numbers precision_config? algorithm?", shape: dotShape,
		syntax: " <operands>, $dot_dimension_numbers:dot" + precision + "{{, algorithm = $algorithm:algorithm}}" + typesAfter,
	},
	{names: "einsum unary_einsum", operands: "lhs rhs?", attrs: "einsum_config", syntax: " <operands>, config = $einsum_config:string" + typesAfter},
	{
		names: "convolution", operands: "lhs rhs", attrs: "padding? " + convAttrs, shape: convolutionShape,
		syntax: "(<operands>) dim_numbers = $dimension_numbers:layout, window = <window>" + typesAfter,
	},
	{names: "dynamic_conv", operands: "lhs rhs d_padding", attrs: "padding? " + convAttrs, shape: convolutionShape},
	{names: "fft", operands: "operand", attrs: "fft_type fft_length", syntax: " <operands>, type = $fft_type:fft, length = $fft_length:list" + typesAfter, elements: "fc", shape: fftShape},
	{names: "cholesky", operands: "a", attrs: "lower?", syntax: " <operands>{{, lower = $lower}}<attrs> : <same>", elements: "fc", shape: squareShape},
	{names: "triangular_solve", operands: "a b", attrs: "left_side lower unit_diagonal transpose_a", elements: "fc", shape: solveShape, check: sameElements},
	{names: "batch_norm_inference", operands: "operand scale offset mean variance", attrs: "epsilon feature_index", elements: "f", shape: batchNormShape},
	{names: "batch_norm_training", operands: "operand scale offset", results: "output batch_mean batch_var", attrs: "epsilon feature_index", elements: "f", shape: batchNormShape},
	{
		names: "batch_norm_grad", operands: "operand scale mean variance grad_output", results: "grad_operand grad_scale grad_offset",
		attrs: "epsilon feature_index", elements: "f", shape: batchNormShape,
	},
	{names: "rng", operands: "a b shape", attrs: "rng_distribution", syntax: " <operands>, distribution = $rng_distribution:distribution" + typesAfter, effect: true},
	{names: "rng_bit_generator", operands: "initial_state", results: "output_state output", attrs: "rng_algorithm", syntax: " <operands>, algorithm = $rng_algorithm:generator" + typesAfter},
}

var regionOps = []row{
	{names: "reduce", operands: "inputs... init_values...", results: "results...", attrs: "dimensions", syntax: "<reduce>", regions: 1, shape: reduceShape, check: checkReducer},
	{
		names: "reduce_window", operands: "inputs... init_values...", results: "results...", regions: 1, shape: reduceWindowShape, check: checkReducer,
		attrs: "window_dimensions window_strides? base_dilations? window_dilations? padding?",
	},
	{
		names: "scatter", operands: "inputs... scatter_indices updates...", results: "results...", regions: 1, shape: scatterShape, check: checkReducer,
		attrs: "scatter_dimension_numbers indices_are_sorted? unique_indices?",
	},
	{names: "select_and_scatter", operands: "operand source init_value", attrs: "window_dimensions? window_strides? padding?", regions: 2, shape: selectAndScatterShape},
	{names: "sort", operands: "inputs...", results: "results...", attrs: "dimension? is_stable?", regions: 1, shape: sameShape, check: checkSort},
	{names: "map", operands: "inputs...", attrs: "dimensions", regions: 1, shape: sameShape, check: checkMap},
	{names: "if", operands: "pred", results: "results...", regions: 2, elements: "b", check: checkBranches},
	{names: "case", operands: "index", results: "results...", regions: ir.AnyRegions, elements: "i", check: checkBranches},
	{names: "while", operands: "operand...", results: "results...", syntax: "<while>", regions: 2, check: checkWhile},
	{names: "return", operands: "results...", results: "-", syntax: "{{ <operands>}}<attrs>{{ : <types>}}", traits: ir.Terminator},
}

var programOps = []row{
	{names: "tuple", operands: "val...", syntax: "{{ <operands>}}<attrs> : <tuple>"},
	{names: "get_tuple_element", operands: "operand", attrs: "index", syntax: " <operands>[$index:i32]" + typesAfter, check: checkTupleElement},
	{names: "after_all create_token", operands: "inputs...", syntax: "{{ <operands>}}<attrs> : <same>"},
	{names: "optimization_barrier", operands: "operand...", results: "result...", syntax: "<attrs><pairwise>"},
	{
		names: "composite", operands: "inputs...", results: "results...", attrs: "name composite_attributes? decomposition version?", effect: true,
		syntax: " $name:string{{ <operands>}}" + typesAfter, regions: ir.AnyRegions,
	},
	{
		names: "custom_call", operands: "inputs...", results: "results...", syntax: " $call_target_name:name(<operands>)" + typesAfter, effect: true,
		attrs: "call_target_name has_side_effect? backend_config? api_version? called_computations? operand_layouts? result_layouts? output_operand_aliases?",
	},
	{names: "replica_id partition_id", syntax: "<attrs> : <results>"},
	{names: "all_gather", operands: "operands...", results: "results...", attrs: "all_gather_dim " + groups, effect: true},
	{names: "all_reduce collective_reduce", operands: "operands...", results: "results...", attrs: groups, regions: 1, effect: true},
	{names: "reduce_scatter", operands: "operand", attrs: "scatter_dimension " + groups, regions: 1, effect: true},
	{names: "all_to_all", operands: "operands...", results: "results...", attrs: "split_dimension concat_dimension split_count " + groups, effect: true},
	{names: "collective_broadcast cross-replica-sum", operands: "operand", attrs: groups, effect: true},
	{names: "collective_permute", operands: "operand", attrs: "source_target_pairs channel_handle?", effect: true},
	{names: "infeed", operands: "token", results: "results...", attrs: "infeed_config? layout?", effect: true},
	{names: "outfeed", operands: "inputs... token", attrs: "outfeed_config?", effect: true},
	{names: "send", operands: "inputs... token", attrs: transfer, effect: true},
	{names: "recv", operands: "token", results: "results...", attrs: transfer, effect: true},
}

var clientOps = []row{
	unary("chlo.acos chlo.acosh chlo.asin chlo.asinh chlo.atan chlo.atanh chlo.conj chlo.cosh chlo.sinh chlo.square chlo.tan", "ifc").with("", arrow),
	unary("chlo.bessel_i1e chlo.digamma chlo.erf chlo.erf_inv chlo.erfc chlo.lgamma", "f").with("", arrow),
	retyping("chlo.is_inf chlo.is_neg_inf chlo.is_pos_inf", arrow, "f"),
	binary("chlo.next_after chlo.polygamma chlo.zeta", "f", 0).with("", arrow), binary("chlo.mulhi", "i", 0).with("", arrow),
	{
		names: "chlo.broadcast_" + strings.ReplaceAll("add and atan2 complex divide maximum minimum multiply next_after or polygamma power "+
			"remainder shift_left shift_right_arithmetic shift_right_logical subtract xor zeta", " ", " chlo.broadcast_"),
		operands: "lhs rhs", attrs: "broadcast_dimensions?", syntax: functional,
	},
	{names: "chlo.broadcast_compare", operands: "lhs rhs", attrs: "broadcast_dimensions? comparison_direction compare_type?", syntax: functional},
	{names: "chlo.broadcast_select", operands: "pred on_true on_false", syntax: functional, elements: "b"},
	{names: "chlo.constant", attrs: "value", syntax: "<attrs> $value:typed", traits: ir.Constant},
	{names: "chlo.constant_like", operands: "operand", attrs: "value", shape: sameShape},
	{names: "chlo.top_k", operands: "operand", results: "values indices", attrs: "k", syntax: "(<operands>, k = $k:int)<attrs> : <types> -> (<results>)"},
	{names: "chlo.ragged_dot", operands: "lhs rhs group_sizes", attrs: "ragged_dot_dimension_numbers precision_config?"},
	{names: "chlo.scan", operands: "operands...", results: "results...", attrs: "dimension is_reverse?", syntax: "<scan>", regions: 1, check: checkScan},
}

var checkOps = []row{
	checking("check.expect_eq", "lhs rhs", "", "<attrs> : <same>"),
	checking("check.expect_eq_const", "lhs", "value", ", $value:typed<attrs>"),
	checking("check.expect_almost_eq", "lhs rhs", "tolerance?", "{{, tolerance = $tolerance:float}}<attrs> : <same>"),
	checking("check.expect_almost_eq_const", "lhs", "value tolerance?", ", $value:typed{{, tolerance = $tolerance:float}}<attrs>"),
	checking("check.expect_close", "actual expected", "max_ulp_difference? min_ulp_difference?",
		"{{, max_ulp_difference = $max_ulp_difference:int}}{{, min_ulp_difference = $min_ulp_difference:int}}<attrs> : <types>"),
}

func checking(name, operands, attrs, syntax string) row {
	return row{names: name, operands: operands, results: "-", attrs: attrs, syntax: " <operands>" + syntax, effect: true}
}

// defaults holds the values of optional attributes that are not zero, false or empty.
var defaults = map[string]ir.Attr{
	"dimension?": ir.I64Attr(-1), "max_ulp_difference?": ir.I64Attr(1), "tolerance?": ir.FloatAttr{Value: 1e-4, Type: ir.F64},
}

func init() {
	for _, rows := range [][]row{elementwiseOps, movementOps, arithmeticOps, regionOps, programOps, clientOps, checkOps} {
		for i := range rows {
			rows[i].register()
		}
	}
}

func (r *row) register() {
	def := ir.OpDef{
		Operands: r.operands, Results: strings.Trim(cmp.Or(r.results, "result"), "-"), Regions: r.regions,
		Traits: r.traits, Syntax: r.syntax, Hooks: hooks, Verify: r.verify,
	}
	for attr := range strings.FieldsSeq(r.attrs) {
		name, optional := strings.CutSuffix(attr, "?")
		def.Attrs = append(def.Attrs, ir.AttrDef{Name: name, Optional: optional, Default: defaults[attr]})
	}
	if !r.effect && r.regions == 0 {
		def.Traits |= ir.Pure
	} else if !r.effect {
		def.Traits |= ir.Transparent
	}
	switch r.names {
	case "constant":
		def.ResultName = constantName
	case "while":
		def.ArgName = "iterArg"
	}
	for name := range strings.FieldsSeq(r.names) {
		def.Name = Qualified(name)
		ir.Register(def)
	}
}

// Qualified puts a name that has no dialect in stablehlo.
func Qualified(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return "stablehlo." + name
}

func constantName(op *ir.Op) string {
	if elem, ok := op.Result(0).Elem().(ir.ScalarType); ok && (elem == ir.I1 || ir.DTypeOf(elem).IsInteger()) {
		return "c"
	}
	return "cst"
}
