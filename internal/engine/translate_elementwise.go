package engine

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

var infinity = float32(math.Inf(1))

type formula = func(g *expr.Graph, in []expr.Ref) expr.Ref

func function(f func(*expr.Graph, expr.Ref) expr.Ref) formula {
	return func(g *expr.Graph, in []expr.Ref) expr.Ref { return f(g, in[0]) }
}

func oneOperand(op isa.Op) formula {
	return func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Unary(op, in[0]) }
}

func twoOperands(op isa.Op) formula {
	return func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Binary(op, in[0], in[1]) }
}

func comparison(op isa.Op, left, right int) formula {
	return func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Compare(op, in[left], in[right]) }
}

func differ(g *expr.Graph, in []expr.Ref) expr.Ref {
	return g.Select(isa.Equal, in[0], in[1], g.Const(0), g.Const(1))
}

// floatFormulas holds the ops that kernels do on float32.
var floatFormulas = map[core.Kind]formula{
	core.Add: twoOperands(isa.Add), core.Sub: twoOperands(isa.Sub), core.Mul: twoOperands(isa.Mul), core.Div: twoOperands(isa.Div),
	core.Sqrt: oneOperand(isa.Sqrt), core.Floor: oneOperand(isa.Floor), core.Ceil: oneOperand(isa.Ceil), core.RoundEven: oneOperand(isa.RoundEven),
	core.Abs: function((*expr.Graph).Abs), core.Neg: function((*expr.Graph).Neg), core.Sign: function((*expr.Graph).Sign),
	core.RoundAway: function((*expr.Graph).RoundAway), core.Rsqrt: function((*expr.Graph).Rsqrt),
	core.Exp: function((*expr.Graph).Exp), core.Expm1: function((*expr.Graph).Expm1), core.Log: function((*expr.Graph).Log),
	core.Tanh: function((*expr.Graph).Tanh), core.Logistic: function((*expr.Graph).Logistic),
	core.Erf: function((*expr.Graph).Erf), core.Erfc: function((*expr.Graph).Erfc),
	core.IsFinite: func(g *expr.Graph, in []expr.Ref) expr.Ref {
		return g.Compare(isa.Less, g.Abs(in[0]), g.Const(infinity))
	},
}

// orderFormulas holds the ops that only compare and choose, so that they suit any type that is exact in float.
var orderFormulas = map[core.Kind]formula{
	core.Max: twoOperands(isa.Max), core.Min: twoOperands(isa.Min),
	core.Equal: comparison(isa.Equal, 0, 1), core.NotEqual: differ,
	core.Less: comparison(isa.Less, 0, 1), core.LessEqual: comparison(isa.LessEqual, 0, 1),
	core.Greater: comparison(isa.Less, 1, 0), core.GreaterEqual: comparison(isa.LessEqual, 1, 0),
	core.Select: func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.If(in[0], in[1], in[2]) },
}

var boolFormulas = map[core.Kind]formula{
	core.And: twoOperands(isa.And), core.Or: twoOperands(isa.Or), core.Xor: differ,
	core.Not: func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Sub(g.Const(1), in[0]) },
}

// powers holds the constant exponents that need no logarithm.
var powers = map[float64]formula{
	1:  firstInput,
	2:  func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Mul(in[0], in[0]) },
	3:  func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Mul(g.Mul(in[0], in[0]), in[0]) },
	-1: func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Div(g.Const(1), in[0]) },
}

// apply returns an elementwise node.
func (t *translator) apply(f formula, dtype tensor.DType, in ...*node) *node {
	var shape tensor.Shape
	for _, x := range in {
		shape, _ = tensor.Broadcast(shape, x.shape)
	}
	return t.new(&elementwise{apply: f}, dtype, shape, in...)
}

// cheaply is like apply with one input, for a node that users may repeat.
func (t *translator) cheaply(f formula, dtype tensor.DType, x *node) *node {
	return t.new(&elementwise{apply: f, cheap: true}, dtype, x.shape, x)
}

func (t *translator) elementwiseOp(op *ir.Op) *node {
	v, kind := op.Result(0), op.Name()
	if n := t.tabulated(v); n != nil {
		return n
	}
	switch kind {
	case core.Quantize, core.Requantize:
		return t.quantize(op)
	case core.Dequantize:
		return t.dequantize(op)
	case core.Convert:
		return t.convert(op)
	}
	operands := op.Operands()
	dtype := operands[len(operands)-1].DType()
	f := orderFormulas[kind]
	switch {
	case dtype == tensor.Int32:
		f = int32Formula(kind)
	case !exactInFloat(dtype):
		return nil
	case f != nil:
	case dtype == tensor.Bool:
		f = boolFormulas[kind]
	case dtype == tensor.Float32 && kind == core.Pow:
		f = power(operands[1])
	case dtype == tensor.Float32 && waves[kind] != nil:
		f = t.wave(kind)
	case dtype == tensor.Float32:
		f = floatFormulas[kind]
	}
	if f == nil {
		return nil
	}
	in := make([]*node, len(operands))
	for i, x := range operands {
		in[i] = t.node(x)
	}
	return t.apply(f, t.stored(v.DType()), in...)
}

var waves = map[core.Kind]formula{core.Sin: function((*expr.Graph).Sin), core.Cos: function((*expr.Graph).Cos)}

// wave returns a formula that gives NaN for a huge angle, if the outputs can show that so that the run is repeated without it.
func (t *translator) wave(kind core.Kind) formula {
	if t.literal || slices.ContainsFunc(t.outputs, func(v *ir.Value) bool { return v.DType() != tensor.Float32 }) {
		return nil
	}
	t.rearranged = true
	return waves[kind]
}

// power returns the formula for a constant exponent, or nil.
func power(exponent *ir.Value) formula {
	e, ok := scalarOf(exponent)
	if !ok || math.IsNaN(e) || e == math.Trunc(e) {
		return powers[e]
	}
	// With a fractional exponent a negative base gives NaN, as the logarithm does; only −∞ counts as its magnitude.
	return func(g *expr.Graph, in []expr.Ref) expr.Ref {
		base := g.Select(isa.Equal, in[0], g.Const(-infinity), g.Const(infinity), in[0])
		return g.Exp(g.Mul(g.Log(base), in[1]))
	}
}

func (t *translator) convert(op *ir.Op) *node {
	x, from, to := op.Operand(0), op.Operand(0).DType(), op.Result(0).DType()
	switch {
	case to == tensor.Float32 && t.floatable(x):
		return t.float(x)
	case from == tensor.Int32 || to == tensor.Int32:
		return t.convertInt32(x, to)
	case !exactInFloat(from) || !exactInFloat(to):
		return nil
	case to == tensor.Bool:
		return t.apply(differ, to, t.float(x), constantNode(tensor.Scalar[float32](0)))
	case from == tensor.Bool || isByte(from) && to == tensor.Int16:
		return t.shifted(t.node(x), t.shift(to)-t.shift(from), t.stored(to))
	}
	return nil
}

// shifted returns x + by in another type.
func (t *translator) shifted(x *node, by int, dtype tensor.DType) *node {
	if by == 0 && dtype == x.dtype {
		return x
	}
	return t.cheaply(func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Plus(in[0], float32(by)) }, dtype, x)
}

func isWide(dtype tensor.DType) bool { return dtype == tensor.Int32 || dtype == tensor.Int64 }

// floatable reports whether float can take a value.
func (t *translator) floatable(v *ir.Value) bool {
	switch op := v.Op(); {
	case inKernels(v.DType()):
		return true
	case op == nil || op.Is(core.Constant):
		return op != nil && !v.DType().IsComplex()
	case v.DType() != tensor.Int64:
		return false
	case op.Is(core.Reshape, core.Transpose, core.Slice):
		return t.floatable(op.Operand(0))
	}
	p, _ := t.biasedProduct(v)
	return p != nil && t.multiplies(p)
}

// float returns a value as float32. The sum of an integer product is then converted while it is in a register.
func (t *translator) float(v *ir.Value) *node {
	if v.DType() == tensor.Float32 {
		return t.node(v)
	}
	if t.floats[v] == nil {
		t.floats[v] = t.floatOfInteger(v)
	}
	return t.floats[v]
}

func (t *translator) floatOfInteger(v *ir.Value) *node {
	if c := v.Const(); c != nil {
		return constantNode(c.Convert(tensor.Float32))
	}
	if op := v.Op(); op != nil && isWide(v.DType()) {
		defer t.enter(op)()
		if p, bias := t.biasedProduct(v); p != nil && t.multiplies(p) {
			return t.product(p, bias, tensor.Float32, v.Shape())
		}
		if n := t.moved(op, t.float); n != nil {
			return n
		}
		if x := op.Operand(0); op.Is(core.Convert) && x.DType() == tensor.Float32 && v.DType() == tensor.Int32 {
			return t.apply(truncated, tensor.Float32, t.node(x))
		}
	}
	if v.DType() == tensor.Int32 {
		return t.cheaply(function(toFloat), tensor.Float32, t.node(v))
	}
	return t.shifted(t.node(v), -t.shift(v.DType()), tensor.Float32)
}

// truncated is a conversion to int32 and back.
func truncated(g *expr.Graph, in []expr.Ref) expr.Ref {
	number := g.Select(isa.Equal, in[0], in[0], in[0], g.Const(0))
	return g.Add(g.Unary(isa.Trunc, g.Clamp(number, math.MinInt32, math.MaxInt32)), g.Const(0))
}

// uniform returns the value of a constant whose elements are all the same, if it does not widen a shape.
func uniform(v *ir.Value, within tensor.Shape) (float64, bool) {
	dense, ok := v.Dense()
	if joint, _ := tensor.Broadcast(v.Shape(), within); !ok || !dense.Splat() || !slices.Equal(joint, within) {
		return 0, false
	}
	return dense.Stored().Float(0), true
}
