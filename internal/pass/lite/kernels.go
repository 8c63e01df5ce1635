package lite

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// dtypes is a set of element types.
type dtypes uint64

const (
	boolean dtypes = 1 << tensor.Bool
	i4      dtypes = 1 << tensor.Int4
	i8      dtypes = 1 << tensor.Int8
	i16     dtypes = 1 << tensor.Int16
	i32     dtypes = 1 << tensor.Int32
	i64     dtypes = 1 << tensor.Int64
	u8      dtypes = 1 << tensor.Uint8
	u16     dtypes = 1 << tensor.Uint16
	u32     dtypes = 1 << tensor.Uint32
	f16     dtypes = 1 << tensor.Float16
	bf16    dtypes = 1 << tensor.BFloat16
	f32     dtypes = 1 << tensor.Float32
	f64     dtypes = 1 << tensor.Float64
	c64     dtypes = 1 << tensor.Complex64
	c128    dtypes = 1 << tensor.Complex128
	text    dtypes = 1 << tensor.String

	wide     = f32 | i32 | i64
	numbers  = wide | i8 | u8 | i16
	castable = numbers | boolean | i4 | u16 | u32 | f16 | bf16 | f64 | c64
)

func (set dtypes) has(dtype tensor.DType) bool { return set&(1<<dtype) != 0 }

// kernel says what TFLite's implementation of an op accepts, apart from quantized types.
type kernel struct {
	types     dtypes
	data      int // the operand that types and rank describe
	rank      int // the highest rank; 0 for any
	broadcast int // the highest rank at which operands of different shapes are accepted; 0 if the op does not broadcast
	also      func(op *ir.Op) bool
}

const maxBroadcastRank = 8

// neverBroadcasts is the broadcast limit of an elementwise kernel that wants equal shapes.
const neverBroadcasts = -1

var kernels = ir.ByName("tfl.", map[string]kernel{
	"add":                                   {types: wide | i16, broadcast: 6},
	"sub":                                   {types: wide, broadcast: 6},
	"mul":                                   {types: wide | i16 | u32 | c64, broadcast: 6},
	"div":                                   {types: f32 | i32, broadcast: 5},
	"floor_div":                             {types: f32 | i32 | i16 | i8, broadcast: 4},
	"floor_mod":                             {types: wide | i16 | i8, broadcast: 4},
	"pow":                                   {types: f32 | i32, broadcast: 4},
	"squared_difference":                    {types: f32 | i32, broadcast: 4},
	"maximum minimum":                       {types: numbers, broadcast: 5},
	"atan2":                                 {types: f32 | f64, broadcast: neverBroadcasts},
	"equal not_equal":                       {types: wide | boolean | text, broadcast: 4},
	"less less_equal greater greater_equal": {types: wide, broadcast: 4},
	"logical_and logical_or":                {types: boolean, broadcast: 4},
	"bitwise_xor right_shift":               {types: i8 | u8 | i16 | u16 | i32 | u32, broadcast: 4},
	"select":                                {types: numbers | boolean | u32, data: 1},
	"select_v2":                             {types: numbers | boolean | u32, data: 1, broadcast: 5},

	"ceil floor round cos sin exp log sqrt rsqrt square tanh logistic elu gelu hard_swish leaky_relu": {types: f32},
	"relu relu6 relu_n1_to_1 relu_0_to_1 softmax log_softmax":                                         {types: f32},

	"abs":                   {types: f32 | i32},
	"neg zeros_like":        {types: wide},
	"sign":                  {types: f32 | f64 | i32},
	"add_n":                 {types: f32 | i32},
	"real imag complex_abs": {types: c64 | c128},
	"cast":                  {types: castable, also: func(op *ir.Op) bool { return (castable &^ i4).has(op.Result(0).DType()) }},

	"sum mean reduce_prod reduce_max reduce_min cumsum": {types: wide},
	"reduce_all reduce_any logical_not":                 {types: boolean},
	"arg_max arg_min":                                   {types: f32 | i32 | i8 | u8 | boolean, also: givesIndices},
	"topk_v2":                                           {types: numbers},
	"unique":                                            {types: numbers},
	"bucketize":                                         {types: wide | f64},
	"segment_sum unsorted_segment_sum unsorted_segment_prod unsorted_segment_max unsorted_segment_min": {types: f32 | i32},

	"concatenation":                       {types: numbers | boolean | u32},
	"pack":                                {types: numbers | u32},
	"unpack":                              {types: f32 | i32 | i16 | i8 | u8 | boolean},
	"split":                               {types: numbers, data: 1},
	"split_v":                             {types: numbers},
	"transpose":                           {types: numbers | boolean | i4, rank: 6},
	"slice":                               {types: numbers | boolean | u32 | text, rank: 5},
	"strided_slice":                       {types: numbers | boolean | u32 | text, rank: 5, also: fewNewAxes},
	"pad padv2":                           {types: numbers, rank: 5},
	"mirror_pad":                          {types: numbers, rank: 5},
	"tile":                                {types: wide | i8 | u8 | boolean | text},
	"broadcast_to":                        {types: castable &^ i4, also: func(op *ir.Op) bool { return op.Result(0).Rank() <= maxBroadcastRank }},
	"fill":                                {types: wide | i8 | i16 | f16 | boolean | text, data: 1},
	"range":                               {types: wide},
	"gather":                              {types: numbers | boolean | i4 | text},
	"gather_nd":                           {types: numbers | boolean | text},
	"scatter_nd":                          {types: wide | i8 | u8 | boolean, data: 1},
	"dynamic_update_slice":                {types: wide | i8 | i16 | f16 | boolean},
	"one_hot":                             {types: wide | i8 | u8 | boolean, data: 2, also: func(op *ir.Op) bool { return (i32 | i64).has(op.Operand(0).DType()) }},
	"reverse_v2":                          {types: numbers | boolean, rank: 8, also: adjacentAxes},
	"reverse_sequence":                    {types: wide | u8 | i16},
	"matrix_diag matrix_set_diag":         {types: wide | i8 | u8},
	"sparse_to_dense":                     {types: wide | i8 | u8, data: 2, also: func(op *ir.Op) bool { return op.Operand(0).Rank() < 2 || extent(op.Operand(0), 1) <= 4 }},
	"where":                               {types: wide | boolean | i8 | u8 | u32},
	"space_to_batch_nd batch_to_space_nd": {types: wide | i8 | u8, rank: 4, also: func(op *ir.Op) bool { return op.Operand(0).Rank() < 0 || blockAxes(op) == op.Operand(0).Rank()-2 }},
	"space_to_depth depth_to_space":       {types: wide | i8 | u8, rank: 4},

	"conv_2d depthwise_conv_2d conv_3d fully_connected average_pool_2d max_pool_2d local_response_normalization": {types: f32},

	"transpose_conv conv_3d_transpose": {types: f32, data: 2},
	"batch_matmul":                     {types: f32 | i8, rank: 5, also: func(op *ir.Op) bool { return op.Operand(1).Rank() <= 5 && (f32 | i32).has(op.Result(0).DType()) }},
	"l2_normalization":                 {types: f32, rank: 4},
	"resize_bilinear":                  {types: f32},
	"resize_nearest_neighbor":          {types: f32 | i8 | u8 | i16},
	"rfft2d":                           {types: f32, also: powersOfTwo},
})

func givesIndices(op *ir.Op) bool { return (i32 | i64).has(op.Result(0).DType()) }

func blockAxes(op *ir.Op) int { return extent(op.Operand(1), 0) }

func fewNewAxes(op *ir.Op) bool {
	return op.Operand(0).Rank()+bits.OnesCount(uint(op.Int("new_axis_mask"))) <= 5
}

func adjacentAxes(op *ir.Op) bool {
	axes := constInts(op.Operand(1))
	for i := range axes {
		axes[i] = fromFront(axes[i], op.Operand(0).Rank())
	}
	return axes == nil || len(axes) > 0 && slices.Max(axes)-slices.Min(axes) == len(axes)-1
}

func powersOfTwo(op *ir.Op) bool {
	return !slices.ContainsFunc(constInts(op.Operand(1)), func(n int) bool { return bits.OnesCount(uint(n)) != 1 })
}

// kernelFault says why TFLite cannot run a tfl op, leaving broadcasting aside; nil if it can.
func kernelFault(op *ir.Op) error {
	k, known := kernels[op.Name()]
	if !known || k.data >= len(op.Operands()) {
		return nil
	}
	switch data := op.Operand(k.data); {
	case k.rank > 0 && data.Rank() > k.rank:
		return fmt.Errorf("has no TFLite kernel for %d axes", data.Rank())
	case data.IsQuantized():
		return nil
	case !k.types.has(data.DType()):
		return fmt.Errorf("has no TFLite kernel for %v", data.DType())
	case k.also != nil && !k.also(op):
		return fmt.Errorf("has no TFLite kernel for these operands and %v results", op.Result(0).DType())
	}
	return nil
}

// overBroadcasts reports whether op's operands may differ in shape at a rank where its kernel cannot broadcast.
func overBroadcasts(op *ir.Op) bool {
	limit, operands := kernels[op.Name()].broadcast, op.Operands()
	if limit == 0 || !slices.ContainsFunc(operands, func(v *ir.Value) bool { return v.Rank() > limit }) {
		return false
	}
	shapeOf := func(v *ir.Value) *ir.Value {
		if stretched := v.From("tfl.broadcast_to"); stretched != nil {
			return stretched.Operand(1)
		}
		return v
	}
	return slices.ContainsFunc(operands[1:], func(v *ir.Value) bool {
		sameStatic := static(v, operands[0]) && v.Shape().Equal(operands[0].Shape())
		return !sameStatic && shapeOf(v) != shapeOf(operands[0])
	})
}

// broadcasts reports whether the kernel of an elementwise op can broadcast at a rank. A select can, by becoming select_v2.
func broadcasts(op *ir.Op, rank int) bool {
	const quantizedLimit = 4
	limit := kernels[op.Name()].broadcast
	if op.Is("tfl.select") {
		limit = kernels["tfl.select_v2"].broadcast
	}
	return rank >= 0 && rank <= limit && (rank <= quantizedLimit || !slices.ContainsFunc(op.Operands(), (*ir.Value).IsQuantized))
}
