package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Rule says how an op may be quantized. The zero Rule keeps it in float.
type Rule struct {
	// Int8 and Int16 say which activations TFLite has a kernel for.
	Int8, Int16 bool
	// SameScale ops move or pick values, so all their real operands and results have one type.
	SameScale bool
	// Fixed is the range that the kernel's output always covers, or the zero Range.
	Fixed quant.Range
	// Product describes an op that multiplies by weights, or is nil.
	Product *Product
	// Hybrid lists the operands that may be int8 weights while the op computes in float.
	Hybrid []int
}

// Product says where an op that multiplies by weights has its operands.
type Product struct {
	Input, Weights int
	Bias           int // 0 if there is none
	Axis           int // the weights' axis of output channels, or ir.PerTensor
}

var (
	both      = Rule{Int8: true, Int16: true}
	eightOnly = Rule{Int8: true}
	moves     = Rule{Int8: true, Int16: true, SameScale: true}
	movesInt8 = Rule{Int8: true, SameScale: true}
	weights   = []int{1}

	lstmWeights = []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 16}
)

// rules is what TFLite's kernels ask of each op.
var rules = ir.ByName("tfl.", map[string]Rule{
	"conv_2d fully_connected": {Int8: true, Int16: true, Product: &Product{0, 1, 2, 0}, Hybrid: weights},
	"depthwise_conv_2d":       {Int8: true, Int16: true, Product: &Product{0, 1, 2, 3}, Hybrid: weights},
	"transpose_conv":          {Int8: true, Int16: true, Product: &Product{2, 1, 3, 0}, Hybrid: weights},
	"prelu":                   {Int8: true, Product: &Product{0, 1, 0, ir.PerTensor}},
	"batch_matmul":            {Int8: true, Int16: true, Hybrid: weights},

	"softmax logistic": {Int8: true, Int16: true, Fixed: quant.Range{Max: 1}},
	"tanh":             {Int8: true, Int16: true, Fixed: quant.Range{Min: -1, Max: 1}},
	"l2_normalization": {Int8: true, Fixed: quant.Range{Min: -1, Max: 1}},
	"log_softmax":      {Int8: true, Fixed: quant.Range{Min: -255.0 / 16, Max: 1.0 / 16}},

	"abs add exp leaky_relu log mean mul reduce_prod relu relu6 rsqrt sub shape rank": both,
	"arg_max arg_min gelu hard_swish relu_0_to_1 relu_n1_to_1 squared_difference sum " +
		"equal not_equal greater greater_equal less less_equal": eightOnly,

	"average_pool_2d max_pool_2d maximum minimum reduce_max reduce_min resize_bilinear resize_nearest_neighbor " +
		"batch_to_space_nd space_to_batch_nd broadcast_to concatenation expand_dims fill gather_nd mirror_pad pack pad " +
		"padv2 reshape reverse_v2 select select_v2 slice split split_v squeeze strided_slice topk_v2 transpose unpack": moves,
	"depth_to_space space_to_depth dynamic_update_slice one_hot scatter_nd tile": movesInt8,
	"gather": {Int8: true, Int16: true, SameScale: true, Hybrid: []int{0}},

	"lstm unidirectional_sequence_lstm": {Int8: true, Hybrid: lstmWeights},
	"svdf":                              {Int8: true, Hybrid: []int{1, 2}},
	"rnn unidirectional_sequence_rnn":   {Hybrid: []int{1, 2}},
	"bidirectional_sequence_rnn":        {Hybrid: []int{1, 2, 5, 6, 10, 11}},
	"embedding_lookup":                  {Hybrid: weights},
})

// RuleOf returns an op's rule. A custom op has a kernel for integers if its attributes say so.
func RuleOf(op *ir.Op) Rule {
	if op.Str(KeepFloat) != "" {
		return Rule{}
	}
	if op.Str("_tfl_quant_trait") == "fully_quantizable" || op.Bool("_output_quantized") {
		return both
	}
	return rules[op.Name()]
}

// Supports reports whether there is a kernel for activations of the given storage.
func (r Rule) Supports(storage tensor.DType) bool {
	return r.Int8 && storage.Bits() == 8 || r.Int16 && storage.Bits() == 16
}

// IsFixed reports whether the kernel dictates the output's type.
func (r Rule) IsFixed() bool { return r.Fixed != quant.Range{} }

// FixedType returns the output type of a kernel with a fixed range. Sixteen-bit kernels take no zero point.
func (r Rule) FixedType(storage tensor.DType) ir.QuantType {
	if storage == tensor.Int16 {
		return spreadEvenly(r.Fixed.Symmetric(), storage)
	}
	return spreadEvenly(r.Fixed, storage)
}

// spreadEvenly gives each integer an equal share of the range, whose top end is left out.
func spreadEvenly(r quant.Range, storage tensor.DType) ir.QuantType {
	scale := (r.Max - r.Min) / float64(int64(1)<<storage.Bits())
	return ir.Quant(storage, scale, quant.Full(storage).Min-int64(r.Min/scale))
}

// IsReal reports whether v is a float32 tensor, the only kind that is quantized.
func IsReal(v *ir.Value) bool { return v.Elem() == ir.Type(ir.F32) }

// Reals returns the values that IsReal accepts.
func Reals(lists ...[]*ir.Value) []*ir.Value {
	return slices.DeleteFunc(slices.Concat(lists...), func(v *ir.Value) bool { return !IsReal(v) })
}
