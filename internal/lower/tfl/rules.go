// Package tfl gives TensorFlow Lite's ops their meaning.
//
// An op is one row of the table below: its rule for plain numbers, how that extends to quantized tensors and, where
// TFLite's reference kernel rounds in a way of its own, a second rule that does the same for lower.Context.Exact.
package tfl

import (
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
)

// Rules holds the meaning of each tfl op but tfl.call_once, which is for whoever keeps state between runs.
var Rules = lower.Rules{}

// call is one op that is being lowered.
type call struct {
	*lower.Context
	b  *core.Builder
	op *ir.Op
	in []*ir.Value
}

// A rule returns an op's result, or a tuple of its results.
type rule func(c call) *ir.Value

// A method extends a rule to quantized operands.
type method int

const (
	stored   method = iota // the rule applies to the stored integers
	viaFloat               // dequantize, apply the rule, quantize
	viaTable               // one lookup for 8 bits
	integer                // the rule reads the scales itself
)

type row struct {
	names  string
	rule   rule
	method method
	exact  rule
}

var table = []row{
	{"abs", unary(core.Abs), viaTable, exactAbs},
	{"ceil", unary(core.Ceil), viaTable, nil},
	{"cos", unary(core.Cos), viaTable, nil},
	{"elu", apply(compose.Elu), viaTable, nil},
	{"exp", unary(core.Exp), viaTable, exactExp},
	{"floor", unary(core.Floor), viaTable, nil},
	{"gelu", gelu, viaTable, nil},
	{"hard_swish", hardSwish, viaTable, exactHardSwish},
	{"leaky_relu", leakyRelu, viaTable, exactLeakyRelu},
	{"log", unary(core.Log), viaTable, exactLog},
	{"logistic", unary(core.Logistic), viaTable, exactLogistic},
	{"neg", unary(core.Neg), viaTable, nil},
	{"relu relu6 relu_0_to_1 relu_n1_to_1", relu, viaTable, exactRelu},
	{"round", unary(core.RoundEven), viaTable, nil},
	{"rsqrt", unary(core.Rsqrt), viaTable, exactRsqrt},
	{"sign", unary(core.Sign), viaTable, nil},
	{"sin", unary(core.Sin), viaTable, nil},
	{"sqrt", unary(core.Sqrt), viaTable, nil},
	{"square", square, viaTable, nil},
	{"tanh", unary(core.Tanh), viaTable, exactTanh},
	{"logical_not", unary(core.Not), stored, nil},
	{"complex_abs", unary(core.Abs), stored, nil},
	{"real", unary(core.Real), stored, nil},
	{"imag", unary(core.Imag), stored, nil},
	{"cast", cast, stored, nil},
	{"bitcast", bitcast, stored, nil},

	{"add", arithmetic(core.Add), viaFloat, exactSum(core.Add)},
	{"sub", arithmetic(core.Sub), viaFloat, exactSum(core.Sub)},
	{"mul", arithmetic(core.Mul), viaFloat, exactMul},
	{"div", arithmetic(core.Div), viaFloat, exactDiv},
	{"add_n", addN, viaFloat, nil},
	{"atan2", arithmetic(core.Atan2), viaFloat, nil},
	{"pow", arithmetic(core.Pow), viaFloat, nil},
	{"floor_div", apply2(compose.FloorDiv), stored, nil},
	{"floor_mod", apply2(compose.FloorMod), stored, nil},
	{"prelu", apply2(compose.LeakyRelu), viaFloat, exactPRelu},
	{"squared_difference", apply2(compose.SquaredDifference), viaFloat, exactSquaredDifference},
	{"maximum", arithmetic(core.Max), stored, nil},
	{"minimum", arithmetic(core.Min), stored, nil},
	{"logical_and", arithmetic(core.And), stored, nil},
	{"logical_or", arithmetic(core.Or), stored, nil},
	{"bitwise_xor", arithmetic(core.Xor), stored, nil},
	{"right_shift", apply2(compose.ShiftRight), stored, nil},
	{"equal", compare(core.Equal), integer, nil},
	{"not_equal", compare(core.NotEqual), integer, nil},
	{"less", compare(core.Less), integer, nil},
	{"less_equal", compare(core.LessEqual), integer, nil},
	{"greater", compare(core.Greater), integer, nil},
	{"greater_equal", compare(core.GreaterEqual), integer, nil},
	{"select", selectRows, stored, nil},
	{"select_v2", selectEach, stored, nil},

	{"quantize", quantize, integer, exactQuantize},
	{"dequantize", dequantize, integer, nil},
	{"densify", identity, stored, nil},
	{"fake_quant", fakeQuant, viaFloat, nil},

	{"conv_2d", conv2D, integer, nil},
	{"depthwise_conv_2d", depthwiseConv2D, integer, nil},
	{"transpose_conv", transposeConv, integer, nil},
	{"conv_3d", conv3D, viaFloat, nil},
	{"conv_3d_transpose", conv3DTranspose, viaFloat, nil},
	{"fully_connected", fullyConnected, integer, nil},
	{"batch_matmul", batchMatMul, integer, nil},

	{"average_pool_2d", averagePool, integer, nil},
	{"max_pool_2d", maxPool, stored, nil},
	{"l2_pool_2d", l2Pool, viaFloat, nil},
	{"reduce_window", reduceWindow, stored, nil},
	{"l2_normalization", l2Normalize, viaFloat, exactL2Normalize},
	{"local_response_normalization", localResponseNorm, viaFloat, nil},
	{"softmax", softmax, integer, exactSoftmax},
	{"log_softmax", apply(compose.LogSoftmax), viaFloat, exactLogSoftmax},
	{"resize_bilinear", resizeBilinear, viaFloat, exactResizeBilinear},
	{"resize_nearest_neighbor", resizeNearest, stored, nil},
	{"rfft2d", rfft2D, viaFloat, nil},

	{"mean", mean, viaFloat, exactMean},
	{"sum", reduce(core.Add), viaFloat, exactReduceSum},
	{"reduce_prod", reduceProd, integer, exactReduceProd},
	{"reduce_max", reduce(core.Max), stored, nil},
	{"reduce_min", reduce(core.Min), stored, nil},
	{"reduce_all", reduce(core.And), stored, nil},
	{"reduce_any", reduce(core.Or), stored, nil},
	{"arg_max", argReduce(core.Max), stored, nil},
	{"arg_min", argReduce(core.Min), stored, nil},
	{"cumsum", cumsum, viaFloat, nil},
	{"segment_sum", segmentSum, viaFloat, nil},
	{"unsorted_segment_sum", unsortedSegment(core.Add), viaFloat, nil},
	{"unsorted_segment_prod", unsortedSegment(core.Mul), viaFloat, nil},
	{"unsorted_segment_max", unsortedSegment(core.Max), stored, nil},
	{"unsorted_segment_min", unsortedSegment(core.Min), stored, nil},
	{"topk_v2", topK, stored, nil},
	{"unique", unique, stored, nil},
	{"bucketize", bucketize, viaFloat, nil},
	{"non_max_suppression_v4 non_max_suppression_v5", nonMaxSuppression, viaFloat, nil},

	{"shape", shapeOf, stored, nil},
	{"rank", rankOf, stored, nil},
	{"reshape", reshape, stored, nil},
	{"expand_dims", expandDims, stored, nil},
	{"squeeze", squeeze, stored, nil},
	{"transpose", transpose, stored, nil},
	{"broadcast_to", broadcastTo, stored, nil},
	{"broadcast_args", broadcastArgs, stored, nil},
	{"tile", tile, stored, nil},
	{"fill", fill, stored, nil},
	{"zeros_like", zerosLike, stored, nil},
	{"range", arange, stored, nil},
	{"one_hot", oneHot, stored, nil},
	{"where", where, stored, nil},
	{"concatenation", concatenate, stored, nil},
	{"pack", pack, stored, nil},
	{"unpack", unpack, stored, nil},
	{"split", split, stored, nil},
	{"split_v", splitSizes, stored, nil},
	{"slice", slice, stored, nil},
	{"strided_slice", stridedSlice, stored, nil},
	{"dynamic_update_slice", updateSlice, stored, nil},
	{"pad padv2", pad, stored, nil},
	{"mirror_pad", mirrorPad, stored, nil},
	{"dilate", dilate, stored, nil},
	{"reverse_v2", reverse, stored, nil},
	{"reverse_sequence", reverseSequence, stored, nil},
	{"depth_to_space", depthToSpace, stored, nil},
	{"space_to_depth", spaceToDepth, stored, nil},
	{"batch_to_space_nd", batchToSpace, stored, nil},
	{"space_to_batch_nd", spaceToBatch, stored, nil},
	{"matrix_diag", matrixDiag, stored, nil},
	{"matrix_set_diag", apply2(compose.MatrixSetDiag), stored, nil},
	{"gather", gather, stored, nil},
	{"gather_nd", apply2(compose.GatherND), stored, nil},
	{"scatter_nd", scatterND, stored, nil},
	{"sparse_to_dense", sparseToDense, stored, nil},

	{"embedding_lookup", embeddingLookup, stored, nil},
	{"embedding_lookup_sparse", embeddingLookupSparse, viaFloat, nil},
	{"hashtable_lookup", sortedLookup, stored, nil},
	{"hashtable", hashTable, stored, nil},
	{"hashtable_import", importTable, stored, nil},
	{"hashtable_find", findInTable, stored, nil},
	{"hashtable_size", tableSize, stored, nil},
	{"lsh_projection", lshProjection, stored, nil},
	{"skip_gram", skipGram, stored, nil},

	{"lstm unidirectional_sequence_lstm", lstm, integer, nil},
	{"bidirectional_sequence_lstm", bidirectionalLSTM, integer, nil},
	{"basic_lstm", basicLSTM, integer, nil},
	{"rnn unidirectional_sequence_rnn", rnn, integer, nil},
	{"bidirectional_sequence_rnn", bidirectionalRNN, integer, nil},
	{"svdf", svdf, integer, nil},

	{"random_uniform", randomUniform, stored, nil},
	{"random_standard_normal", randomNormal, stored, nil},
	{"multinomial", multinomial, viaFloat, nil},

	{"while", while, stored, nil},
	{"if", branch, stored, nil},
	{"var_handle", varHandle, stored, nil},
	{"read_variable", readVariable, stored, nil},
	{"assign_variable", assignVariable, stored, nil},
	{"pseudo_qconst", quantizedConstant, stored, nil},
	{"no_value", func(call) *ir.Value { return nil }, stored, nil},
	{"custom", custom, stored, nil},
}

func init() {
	for _, row := range table {
		for name := range strings.FieldsSeq(row.names) {
			Rules["tfl."+name] = row.lower
		}
	}
}

func (r row) lower(context *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	result := r.choose(call{context, &context.Builder, op, in})
	if result == nil || result.From(core.Tuple) == nil {
		return []*ir.Value{result}
	}
	results := slices.Clone(core.Items(result))
	result.Op().Erase()
	return results
}

func (r row) choose(c call) *ir.Value {
	switch {
	case r.method == stored || !slices.ContainsFunc(c.op.Operands(), isQuantized):
		return r.rule(c)
	case r.method == viaTable && isQuantized(c.op.Result(0)):
		return c.viaTable(r.rule, r.exact)
	case c.Exact && r.exact != nil && isQuantized(c.op.Operand(0)) && isQuantized(c.op.Result(0)):
		return r.exact(c)
	case r.method == integer:
		return r.rule(c)
	}
	return c.viaFloat(r.rule)
}

// with returns the call with other values for its first operands.
func (c call) with(in ...*ir.Value) call {
	c.in = slices.Concat(in, c.in[len(in):])
	return c
}

// optional returns operand i, or nil if it is left out.
func (c call) optional(i int) *ir.Value {
	if i < len(c.in) {
		return c.in[i]
	}
	return nil
}

func (c call) ints(i int) []int { return c.KnownInts(c.in[i]) }
func (c call) int(i int) int    { return c.KnownInt(c.in[i]) }

func (c call) float(i int) float32 {
	if c.in[i].Shape().Len() != 1 {
		fail.With("expected one number, not shape %v", c.in[i].Shape())
	}
	return float32(c.Known(c.in[i]).Float(0))
}
