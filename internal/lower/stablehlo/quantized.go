package stablehlo

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// expressed extends a rule to quantized types as the specification does: dequantize, compute, quantize.
func expressed(rule lower.Rule) lower.Rule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		in = slices.Clone(in)
		for i, v := range op.Operands() {
			if q, ok := v.Quant(); ok {
				in[i] = dequantize(c, in[i], q)
			}
		}
		out := rule(c, op, in)
		for i, v := range op.Results() {
			if q, ok := v.Quant(); ok {
				out[i] = quantize(c, out[i], q)
			}
		}
		return out
	}
}

// storedIf is expressed, except that the rule gets the stored integers of an op for which they give the exact result.
func storedIf(exact func(op *ir.Op) bool, rule lower.Rule) lower.Rule {
	otherwise := expressed(rule)
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
		if exact(op) {
			return rule(c, op, in)
		}
		return otherwise(c, op, in)
	}
}

// accumulator returns op's result type if that is int32 with no zero point.
func accumulator(op *ir.Op) (ir.QuantType, bool) {
	q, ok := op.Result(0).Quant()
	return q, ok && q.Storage == tensor.Int32 && slices.Min(q.Zeros()) == 0 && slices.Max(q.Zeros()) == 0
}

func addsExactly(op *ir.Op) bool {
	q, ok := accumulator(op)
	return ok && op.Operand(0).Elem() == q && op.Operand(1).Elem() == q
}

// sumsExactly reports whether a product's result has the scale of its integer sums.
func sumsExactly(op *ir.Op) bool {
	sum, ok := accumulator(op)
	if !ok || len(op.Operands()) < 2 || op.Is("stablehlo.einsum") {
		return false
	}
	x, xQuantized := op.Operand(0).Quant()
	w, wQuantized := op.Operand(1).Quant()
	return xQuantized && wQuantized && x.Axis == ir.PerTensor && slices.Min(w.Zeros()) == slices.Max(w.Zeros()) &&
		slices.EqualFunc(w.Scales(), sum.Scales(), func(weight, sum float64) bool { return math.Abs(weight*x.Scale()-sum) <= 1e-6*sum })
}

func parameters(c *lower.Context, q ir.QuantType, rank int) (scale, zero *ir.Value) {
	shaped := func(t *tensor.Tensor) *ir.Value {
		if q.Axis == ir.PerTensor {
			return c.Const(t.Reshape())
		}
		return compose.Along(&c.Builder, c.Const(t), q.Axis, rank)
	}
	return shaped(tensor.FromFloats(q.Expressed, q.Scales()...)), shaped(tensor.Of(q.Zeros()).Convert(tensor.Int32))
}

func dequantize(c *lower.Context, x *ir.Value, q ir.QuantType) *ir.Value {
	scale, zero := parameters(c, q, x.Rank())
	if x = c.Bitcast(x, q.Storage); q.Expressed == tensor.Float32 {
		return c.Dequantize(x, scale, zero)
	}
	return c.Mul(c.Convert(c.Sub(c.Convert(x, tensor.Int64), c.Convert(zero, tensor.Int64)), q.Expressed), scale)
}

// quantize rounds halves to even, which core.Quantize does not.
func quantize(c *lower.Context, x *ir.Value, q ir.QuantType) *ir.Value {
	scale, zero := parameters(c, q, x.Rank())
	steps := c.Add(c.Div(c.Convert(x, q.Expressed), scale), c.Convert(zero, q.Expressed))
	return c.Convert(c.Unary(core.RoundEven, compose.Clamp(&c.Builder, steps, float64(q.Min), float64(q.Max))), q.Storage)
}

// uniformQuantize uses the engine's own rounding ops where one step of difference is allowed: on live values, and without Exact.
func uniformQuantize(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	to, _ := op.Result(0).Quant()
	from, quantized := op.Operand(0).Quant()
	if c.Exact || in[0].From(core.Constant) != nil || to.Axis != ir.PerTensor || to.Expressed != tensor.Float32 || to.Storage.Bits() != 8 {
		return elementwise(convert)(c, op, in)
	}
	scale, zero := parameters(c, to, 0)
	switch least, greatest := to.Storage.Range(); {
	case quantized && from.Storage == tensor.Int32 && slices.Min(from.Zeros()) == 0 && slices.Max(from.Zeros()) == 0:
		from.Expressed = tensor.Float64
		unit, _ := parameters(c, from, in[0].Rank())
		inner, perm := peel(c, in[0], c.Div(unit, c.Float(tensor.Float64, to.Scale())))
		return []*ir.Value{c.Transpose(c.Requantize(inner[0], inner[1], zero, to.Storage, int(to.Min), int(to.Max)), perm...)}
	case to.Min == least && to.Max == greatest:
		if quantized {
			in[0] = dequantize(c, in[0], from)
		}
		return []*ir.Value{c.Quantize(c.Convert(in[0], tensor.Float32), scale, zero, to.Storage)}
	}
	return elementwise(convert)(c, op, in)
}

// promote converts v, whose source element type is from, to the element type of a region's argument.
func promote(c *lower.Context, v *ir.Value, from, to ir.Type) *ir.Value {
	source, quantized := from.(ir.QuantType)
	if target, ok := to.(ir.QuantType); ok && quantized && source != target {
		return quantize(c, dequantize(c, v, source), target)
	}
	return c.Convert(v, ir.DTypeOf(to))
}
