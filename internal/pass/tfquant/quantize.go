package tfquant

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
)

// The casts from real to quantized, back again, and between a quantized type and its storage.
const (
	qcast = "quantization.qcast"
	dcast = "quantization.dcast"
	scast = "quantization.scast"
)

var keepScale = []string{"tf.MaxPool", "tf.AvgPool", "tf.Reshape", "tf.Identity", "tf.ConcatV2", "tf.ExpandDims", "tf.Squeeze", "tf.Transpose"}

// quantize makes each layer whose real operands and results are all cast take and give integers, and does the same for the
// ops that keep their scale. With nextToLayers those change only beside a layer, since alone they would gain nothing.
func quantize(fn *ir.Op, nextToLayers bool) error {
	if err := rewrite.Apply(fn, []rewrite.Pattern{{Rewrite: quantizeLayer}}); err != nil {
		return err
	}
	err := rewrite.Apply(fn, []rewrite.Pattern{
		{Root: scast, Rewrite: cancelCasts},
		{Rewrite: func(b *ir.Builder, op *ir.Op) bool {
			return op.Is(keepScale...) && isCast(op) && (!nextToLayers || touchesIntegers(op)) && onStorage(b, op)
		}},
	})
	if err != nil {
		return err
	}
	return rewrite.Apply(fn, []rewrite.Pattern{{Root: dcast, Rewrite: dropVolatile}})
}

// dcast(qcast(x)) → x, if a pass added the pair and nothing came of it.
func dropVolatile(_ *ir.Builder, op *ir.Op) bool {
	cast := op.Operand(0).From(qcast)
	return cast != nil && cast.Bool(passquant.Volatile) && rewrite.Replace(op, cast.Operand(0))
}

// isCast reports whether op has real operands, which all come from dcast ops, and its real results all go to qcast ops.
func isCast(op *ir.Op) bool {
	operands := passquant.Reals(op.Operands())
	return len(operands) > 0 && !slices.ContainsFunc(operands, func(v *ir.Value) bool { return v.From(dcast) == nil }) &&
		!slices.ContainsFunc(passquant.Reals(op.Results()), func(v *ir.Value) bool { return !v.OnlyUser().Is(qcast) })
}

// qcast(layer(dcast(x), …)) → layer(x, …)
func quantizeLayer(_ *ir.Builder, op *ir.Op) bool {
	if op.Str(traitAttr) != quantizable || !isCast(op) {
		return false
	}
	for i, v := range op.Operands() {
		if passquant.IsReal(v) {
			op.SetOperand(i, v.Op().Operand(0))
		}
	}
	for _, v := range passquant.Reals(op.Results()) {
		cast := v.OnlyUser()
		v.Type = cast.Result(0).Type
		cast.Replace(v)
	}
	return true
}

// touchesIntegers reports whether an op that isCast has a neighbour that computes on integers.
func touchesIntegers(op *ir.Op) bool {
	integer := func(other *ir.Op) bool {
		return other != nil && (other.Is(scast) || other.Str(traitAttr) == quantizable)
	}
	return slices.ContainsFunc(passquant.Reals(op.Operands()), func(v *ir.Value) bool { return integer(v.Op().Operand(0).Op()) }) ||
		slices.ContainsFunc(op.Result(0).OnlyUser().Result(0).Uses(), func(use ir.Use) bool { return integer(use.Op) })
}

// qcast(op(dcast(x))) → scast(op(scast(x))), if the types are the same.
func onStorage(b *ir.Builder, op *ir.Op) bool {
	result := op.Result(0)
	cast := result.OnlyUser()
	t, ok := cast.Result(0).Quant()
	differs := func(v *ir.Value) bool { return v.Op().Operand(0).Elem() != ir.Type(t) }
	if !ok || t.Axis != ir.PerTensor || slices.ContainsFunc(passquant.Reals(op.Operands()), differs) {
		return false
	}
	storage := ir.Scalar(t.Storage)
	if t.Storage.IsUnsigned() { // tf ops would compare the signless integers as signed
		return false
	}
	convert := func(b *ir.Builder, v *ir.Value, elem ir.Type) *ir.Value {
		return b.Value("tf.Cast", v.Tensor().WithElem(elem), ir.Attrs{"Truncate": ir.BoolAttr(false)}, v)
	}
	// The average has no integer kernel, so it is taken of the integers as floats.
	averages := op.Is("tf.AvgPool")
	for i, v := range op.Operands() {
		if passquant.IsReal(v) {
			if op.SetOperand(i, b.Value(scast, v.Tensor().WithElem(storage), nil, v.Op().Operand(0))); averages {
				op.SetOperand(i, convert(b, op.Operand(i), ir.F32))
			}
		}
	}
	after := ir.Before(cast)
	after.Created = b.Created
	if averages {
		result = convert(after, after.Value("tf.Round", result.Type, nil, result), storage)
	} else {
		result.Type = result.Tensor().WithElem(storage)
	}
	return rewrite.Replace(cast, after.Value(scast, cast.Result(0).Type, nil, result))
}

// scast(scast(x)) → x
func cancelCasts(_ *ir.Builder, op *ir.Op) bool {
	first := op.Operand(0).From(scast)
	return first != nil && first.Operand(0).Type == op.Result(0).Type && rewrite.Replace(op, first.Operand(0))
}
