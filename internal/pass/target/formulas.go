package target

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// formula builds float32 arithmetic. Each result has the type of its first operand.
type formula struct{ *ir.Builder }

func (f formula) number(x float64) *ir.Value {
	return constant(f.Builder, tensor.Scalar(float32(x)), ir.F32)
}

func (f formula) call(name string, operands ...*ir.Value) *ir.Value {
	var attrs ir.Attrs
	if name == "add" || name == "mul" {
		attrs = ir.Attrs{tfl.Activation: tfl.NoActivation}
	}
	return f.Value("tfl."+name, operands[0].Type, attrs, operands...)
}

func (f formula) plus(x *ir.Value, n float64) *ir.Value  { return f.call("add", x, f.number(n)) }
func (f formula) times(x *ir.Value, n float64) *ir.Value { return f.call("mul", x, f.number(n)) }

func (f formula) clamp(x *ir.Value, least, greatest float64) *ir.Value {
	return f.call("minimum", f.call("maximum", x, f.number(least)), f.number(greatest))
}

// expandFormula is op(x) → its definition in simpler ops, in float32.
func expandFormula(b *ir.Builder, op *ir.Op) bool {
	f, x := formula{b}, op.Operand(0)
	if x.DType() != tensor.Float32 {
		return false
	}
	var y *ir.Value
	switch op.Name() {
	case "tfl.add_n":
		y = x
		for _, v := range op.Operands()[1:] {
			y = f.call("add", y, v)
		}
	case "tfl.elu":
		y = f.call("add", f.call("relu", x), f.plus(f.call("exp", f.call("minimum", x, f.number(0))), -1))
	case "tfl.gelu":
		y = f.gelu(x, op.Bool("approximate"))
	case "tfl.hard_swish":
		gate := f.plus(x, 3)
		gate.Op().SetAttr(tfl.Activation, ir.StringAttr("RELU6"))
		y = f.call("mul", x, f.times(gate, 1.0/6))
	case "tfl.leaky_relu":
		y = f.call(map[bool]string{true: "maximum", false: "minimum"}[op.Float("alpha") <= 1], x, f.times(x, op.Float("alpha")))
	case "tfl.neg":
		y = f.times(x, -1)
	case "tfl.reduce_min":
		y = f.call("neg", f.Value("tfl.reduce_max", op.Result(0).Type, ir.Attrs{"keep_dims": op.Attr("keep_dims")}, f.call("neg", x), op.Operand(1)))
	case "tfl.relu":
		y = f.call("maximum", x, f.number(0))
	case "tfl.relu6":
		y = f.clamp(x, 0, 6)
	case "tfl.relu_0_to_1":
		y = f.clamp(x, 0, 1)
	case "tfl.relu_n1_to_1":
		y = f.clamp(x, -1, 1)
	case "tfl.square":
		y = f.call("mul", x, x)
	}
	return rewrite.Replace(op, y)
}

// gelu is x × logistic(an odd polynomial). That is the approximate form's definition, and a fit within 3e-5 of the exact one.
func (f formula) gelu(x *ir.Value, approximate bool) *ir.Value {
	const reach = 6 // past this the logistic is 0 or 1, and the fit would in time turn back
	coefficients := []float64{1.59501535, 7.40116195e-2, -7.03079026e-4}
	if k := 2 * math.Sqrt(2/math.Pi); approximate {
		coefficients = []float64{k, 0.044715 * k}
	}
	near := f.clamp(x, -reach, reach)
	square, sum := f.call("mul", near, near), f.number(coefficients[len(coefficients)-1])
	for _, c := range slices.Backward(coefficients[:len(coefficients)-1]) {
		sum = f.plus(f.call("mul", square, sum), c)
	}
	return f.call("mul", x, f.call("logistic", f.call("mul", near, sum)))
}
