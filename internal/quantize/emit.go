package quantize

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// emitter creates float tfl ops.
type emitter struct{ *ir.Builder }

// named returns an emitter whose ops are named as a part of the present layer.
func (e emitter) named(part string) emitter {
	b := *e.Builder
	b.Loc.Name += "/" + part
	return emitter{&b}
}

func (e emitter) constant(t *tensor.Tensor) *ir.Value {
	return passquant.Const(e.named("constant").Builder, t)
}

func (e emitter) scalar(x float64) *ir.Value { return e.constant(tensor.Scalar(float32(x))) }

func (e emitter) unary(name string, x *ir.Value) *ir.Value { return e.Value(name, x.Type, nil, x) }

// binary creates an op whose result has the type of x, which must be the larger operand.
func (e emitter) binary(name string, x, y *ir.Value) *ir.Value {
	return e.Value(name, x.Type, ir.Attrs{tfl.Activation: tfl.NoActivation}, x, y)
}

func (e emitter) add(x, y *ir.Value) *ir.Value { return e.binary("tfl.add", x, y) }

func (e emitter) mul(x, y *ir.Value) *ir.Value { return e.binary("tfl.mul", x, y) }

// finish makes the op that defines v stand in for op, with its type, its name and its activation.
func finish(op *ir.Op, v *ir.Value) bool {
	if v.Type, v.Op().Loc = op.Result(0).Type, op.Loc; tfl.Activated(op) {
		v.Op().SetAttr(tfl.Activation, op.Attr(tfl.Activation))
	}
	op.Replace(v)
	return true
}

// plain returns the op of the given name that defines v, unless it has an activation.
func plain(v *ir.Value, name string) *ir.Op {
	if op := v.From(name); op != nil && !tfl.Activated(op) {
		return op
	}
	return nil
}

// scalarOf returns the value of a real constant with one element.
func scalarOf(v *ir.Value) (float64, bool) {
	if !passquant.IsRealConst(v) || v.Shape().Len() != 1 {
		return 0, false
	}
	return v.Const().Float(0), true
}

// replaceConstant gives one operand new values, and leaves the constant's other users as they are.
func replaceConstant(op *ir.Op, i int, values *tensor.Tensor) {
	b := ir.AtStart(op.Enclosing(ir.FuncOp).Body())
	if b.Loc = op.Operand(i).Op().Loc; op.Operand(i).IsNone() {
		b.Loc.Name = op.Loc.Name + "/bias"
	}
	op.SetOperand(i, passquant.Const(b, values))
}

// mapped returns a float32 tensor with f applied to each element and its index.
func mapped(t *tensor.Tensor, f func(i int, x float32) float32) *tensor.Tensor {
	result := tensor.New(tensor.Float32, t.Shape()...)
	values := tensor.Data[float32](result)
	for i, x := range tensor.Data[float32](t) {
		values[i] = f(i, x)
	}
	return result
}

func toFloat32(t *tensor.Tensor) *tensor.Tensor { return eval.Convert(t, tensor.Float32) }

func (e emitter) integer(n int) *ir.Value { return e.constant(tensor.Scalar(int32(n))) }

func (e emitter) integers(list ...int) *ir.Value {
	return e.constant(tensor.FromInts(tensor.Int32, list...))
}

func (e emitter) reshape(x *ir.Value, shape ...int) *ir.Value {
	if x.Shape().Equal(shape) {
		return x
	}
	return e.Value("tfl.reshape", x.Tensor().WithShape(shape...), nil, x, e.integers(shape...))
}

// swapFirstAxes transposes a tensor of rank 3.
func (e emitter) swapFirstAxes(x *ir.Value) *ir.Value {
	shape := x.Shape()
	if shape[0] == 1 || shape[1] == 1 {
		return e.reshape(x, shape[1], shape[0], shape[2])
	}
	return e.Value("tfl.transpose", x.Tensor().WithShape(shape[1], shape[0], shape[2]), nil, x, e.integers(1, 0, 2))
}

func (e emitter) gather(table, indices *ir.Value, result ir.Type) *ir.Value {
	return e.Value("tfl.gather", result, ir.Attrs{"axis": ir.I32Attr(0), "batch_dims": ir.I32Attr(0)}, table, indices)
}

func (e emitter) dense(x, weights, bias *ir.Value) *ir.Value {
	result := x.Tensor().WithShape(slices.Concat(x.Shape()[:x.Rank()-1], weights.Shape()[:1])...)
	return e.Value("tfl.fully_connected", result, ir.Attrs{
		tfl.Activation: tfl.NoActivation, "weights_format": ir.StringAttr("DEFAULT"), "keep_num_dims": ir.BoolAttr(true),
	}, x, weights, bias)
}

func (e emitter) clamp(x *ir.Value, least, greatest float64) *ir.Value {
	raised := e.named("maximum").Value("tfl.maximum", x.Type, nil, x, e.scalar(least))
	return e.Value("tfl.minimum", x.Type, nil, raised, e.scalar(greatest))
}
