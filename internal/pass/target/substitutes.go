package target

import (
	"math"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// substitutes lists other ways to write an op, the best first.
var substitutes = slices.Concat(
	on("average_pool_2d max_pool_2d concatenation transpose_conv", unfuseActivation),
	on("fully_connected", denseToConv),
	on("dequantize", expandWeights),
	on("conv_2d depthwise_conv_2d fully_connected", floatWeights),
	on("expand_dims squeeze", toReshape),
	on("select", toSelectV2),
	on("leaky_relu", leakyToPrelu),
	on("tile", tileToConcatenation),
	on("add_n elu gelu hard_swish leaky_relu neg reduce_min relu relu6 relu_0_to_1 relu_n1_to_1 square", expandFormula),
	nnapiPatterns,
)

func on(names string, apply func(b *ir.Builder, op *ir.Op) bool) (patterns []rewrite.Pattern) {
	for name := range strings.FieldsSeq(names) {
		patterns = append(patterns, rewrite.Pattern{Root: "tfl." + name, Rewrite: apply})
	}
	return patterns
}

// constant returns real numbers as a constant of the given element type.
func constant(b *ir.Builder, values *tensor.Tensor, elem ir.Type) *ir.Value {
	if q, ok := elem.(ir.QuantType); ok {
		return storedAs(b, quant.Quantize(values, q), q)
	}
	return b.Value("tfl.pseudo_const", ir.TypeOf(values), ir.Attrs{"value": ir.Dense(values)})
}

func storedAs(b *ir.Builder, stored *tensor.Tensor, q ir.QuantType) *ir.Value {
	typ := ir.Tensor(q, stored.Shape()...)
	return b.Value("tfl.pseudo_qconst", typ, ir.Attrs{"qtype": ir.TypeAttr{Type: typ}, "value": ir.Dense(stored)})
}

// unfuseActivation is op{activation}(x) → activation(op(x)).
func unfuseActivation(b *ir.Builder, op *ir.Op) bool {
	name := op.Str(tfl.Activation)
	if !strings.HasPrefix(name, "RELU") {
		return false
	}
	plain := b.Insert(op.Clone(ir.Mapping{}))
	plain.SetAttr(tfl.Activation, tfl.NoActivation)
	return rewrite.Replace(op, b.Value("tfl."+strings.ToLower(name), op.Result(0).Type, nil, plain.Result(0)))
}

// denseToConv is fully_connected(x, w) → reshape(conv_2d(x as one row of pixels, w as 1×1 filters)).
func denseToConv(b *ir.Builder, op *ir.Op) bool {
	x, weights, result := op.Operand(0), op.Operand(1), op.Result(0)
	stored, open := weights.Const(), slices.Index(result.Shape(), ir.Dynamic)
	if stored == nil || weights.Rank() != 2 || stored.Len() == 0 || result.Rank() < 1 || open > 0 || open == 0 && !result.Tensor().WithShape(result.Shape()[1:]...).Static() ||
		op.Str("weights_format") != "DEFAULT" || x.DType() != result.DType() {
		return false
	}
	units, depth, rows := weights.Shape()[0], weights.Shape()[1], ir.Dynamic
	if open < 0 {
		rows = result.Shape().Len() / units
	}
	stored = stored.Reshape(units, 1, 1, depth)
	var filter *ir.Value
	if q, ok := weights.Quant(); ok {
		filter = storedAs(b, stored, q)
	} else {
		filter = constant(b, stored, weights.Elem())
	}
	one := ir.I32Attr(1)
	y := b.Value("tfl.conv_2d", result.Tensor().WithShape(1, 1, rows, units), ir.Attrs{
		"stride_h": one, "stride_w": one, "dilation_h_factor": one, "dilation_w_factor": one, "padding": ir.StringAttr("VALID"),
		tfl.Activation: op.Attr(tfl.Activation), "quantized_bias_type": op.Attr("quantized_bias_type"),
	}, reshape(b, x, 1, 1, rows, depth), filter, op.Operand(2))
	return rewrite.Replace(op, reshape(b, y, result.Shape()...))
}

// realWeights returns the float32 numbers for which a constant stands, or nil.
func realWeights(v *ir.Value) *tensor.Tensor {
	q, quantized := v.Quant()
	switch stored := v.Const(); {
	case stored != nil && quantized && quant.Fits(q, v.Shape()):
		return quant.Dequantize(stored.Convert(q.Storage), q)
	case stored != nil && stored.DType() == tensor.Float16:
		return stored.Convert(tensor.Float32)
	}
	return nil
}

// expandWeights is dequantize(constant) → float32 constant.
func expandWeights(b *ir.Builder, op *ir.Op) bool {
	values := realWeights(op.Operand(0))
	return values != nil && rewrite.Replace(op, constant(b, values, ir.F32))
}

// floatWeights is op(float x, integer weights) → op(x, float32 weights).
func floatWeights(b *ir.Builder, op *ir.Op) bool {
	values := realWeights(op.Operand(1))
	// Early converters marked int8 weights as uint8, so those do not mean what their type says.
	if values == nil || op.Operand(0).DType() != tensor.Float32 || op.Operand(1).DType() == tensor.Uint8 {
		return false
	}
	op.SetOperand(1, constant(b, values, ir.F32))
	return true
}

// toReshape is expand_dims(x) or squeeze(x) → reshape(x).
func toReshape(b *ir.Builder, op *ir.Op) bool {
	known := op.Is("tfl.squeeze") || op.Operand(1).IsConstant()
	return known && op.Result(0).Tensor().Static() && rewrite.Replace(op, reshape(b, op.Operand(0), op.Result(0).Shape()...))
}

// toSelectV2 is select(c, x, y) → select_v2(c, x, y), unless c picks whole rows.
func toSelectV2(b *ir.Builder, op *ir.Op) bool {
	rank := op.Operand(0).Rank()
	return (rank == 0 || rank > 0 && rank == op.Operand(1).Rank()) && rewrite.Replace(op, b.Value("tfl.select_v2", op.Result(0).Type, nil, op.Operands()...))
}

// leakyToPrelu is leaky_relu(x) → prelu(x, alpha for each channel).
func leakyToPrelu(b *ir.Builder, op *ir.Op) bool {
	x, alpha := op.Operand(0), op.Float("alpha")
	if x.Rank() < 1 || x.Shape()[x.Rank()-1] < 1 || alpha == 0 || x.DType() != tensor.Float32 && x.DType() != tensor.Int8 {
		return false
	}
	elem := x.Elem()
	if x.DType() == tensor.Int8 {
		elem = ir.Quant(tensor.Int8, float64(float32(math.Abs(alpha)/math.MaxInt8)), 0)
	}
	slopes := tensor.Of(slices.Repeat([]float32{float32(alpha)}, x.Shape()[x.Rank()-1]))
	return rewrite.Replace(op, b.Value("tfl.prelu", op.Result(0).Type, nil, x, constant(b, slopes, elem)))
}

// tileToConcatenation is tile(x, counts) → one concatenation for each axis that repeats.
func tileToConcatenation(b *ir.Builder, op *ir.Op) bool {
	const mostCopies = 10 // tflite-micro's limit for one concatenation
	x, counts := op.Operand(0), op.Operand(1).Const()
	if counts == nil || !x.Tensor().Static() || counts.Len() != x.Rank() || slices.ContainsFunc(counts.Ints(), func(n int) bool { return n < 1 || n > mostCopies }) {
		return false
	}
	for axis, count := range counts.Ints() {
		if shape := slices.Clone(x.Shape()); count > 1 {
			shape[axis] *= count
			attrs := ir.Attrs{"axis": ir.I32Attr(axis), tfl.Activation: tfl.NoActivation}
			x = b.Value("tfl.concatenation", x.Tensor().WithShape(shape...), attrs, slices.Repeat([]*ir.Value{x}, count)...)
		}
	}
	return rewrite.Replace(op, x)
}
