package quantize

import (
	"context"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// tableOperand returns the one varying operand of a real elementwise op whose other operands are scalars, or nil.
func tableOperand(op *ir.Op) *ir.Value {
	varying := slices.DeleteFunc(slices.Clone(op.Operands()), func(v *ir.Value) bool {
		_, isScalar := scalarOf(v)
		return isScalar
	})
	if !op.Has(ir.Elementwise) && !op.Is("tfl.cast") || len(varying) != 1 || !passquant.IsReal(varying[0]) ||
		varying[0].Type != op.Result(0).Type && !castsToWideInteger(op) {
		return nil
	}
	return varying[0]
}

func castsToWideInteger(op *ir.Op) bool {
	return op.Is("tfl.cast") && slices.Contains([]tensor.DType{tensor.Int32, tensor.Int64}, op.Result(0).DType())
}

// mostCast is the size of the largest integer that a table turns into a real number.
const mostCast = 1 << 15

// castsFewIntegers reports whether op makes real numbers of integers that are small enough for a table.
func (m *model) castsFewIntegers(op *ir.Op) bool {
	if !op.Is("tfl.cast") || !op.Operand(0).DType().IsInteger() || !passquant.IsReal(op.Result(0)) {
		return false
	}
	r, _ := m.seen(op.Result(0))
	return r.Reach() <= mostCast
}

// tabulateCast rounds integers to a quantized type with no float between: quantize(cast(x)) → gather(table, clamp(x) − least).
func tabulateCast(op, quantize *ir.Op) {
	t, _ := quantize.Result(0).Quant()
	span := quant.Span(t)
	least, greatest := int(math.Floor(span.Min)), int(math.Ceil(span.Max))
	every := tensor.New(tensor.Float32, greatest-least+1)
	for i := range every.Len() {
		every.SetFloat(i, float64(least+i))
	}
	e, index := emitter{ir.Before(op)}, op.Operand(0)
	if index.DType() != tensor.Int32 {
		index = e.named("integers").Value("tfl.cast", index.Tensor().WithElem(ir.I32), nil, index)
	}
	index = e.named("maximum").Value("tfl.maximum", index.Type, nil, index, e.integer(least))
	index = e.named("minimum").Value("tfl.minimum", index.Type, nil, index, e.integer(greatest))
	if least != 0 {
		index = e.named("index").add(index, e.integer(-least))
	}
	table := passquant.QConst(e.named("table").Builder, ir.Dense(quant.Quantize(every, t)), t)
	quantize.Replace(e.gather(table, index, quantize.Result(0).Type))
}

// tabulate replaces each such op that has no int8 kernel by a table of its 256 results:
// quantize(f(dequantize(x))) → gather(table, cast(x) + 128).
func tabulate(ctx context.Context, fn *ir.Op) error {
	for _, op := range fn.Inside() {
		if op.Block() == nil || !Mode(op.Str(modeAttr)).Calibrated() || len(op.Results()) != 1 {
			continue
		}
		x, quantize := tableOperand(op), op.Result(0).OnlyUser()
		if op.Is("tfl.cast") && op.Operand(0).DType().IsInteger() && quantize.Is(passquant.QuantizeOp) {
			tabulateCast(op, quantize)
		}
		if x == nil || x.From(passquant.DequantizeOp) == nil || x.Op().Operand(0).DType() != tensor.Int8 ||
			!quantize.Is(passquant.QuantizeOp) && !castsToWideInteger(op) {
			continue
		}
		stored := x.Op().Operand(0)
		in, _ := stored.Quant()
		every := tensor.New(tensor.Int8, 256)
		for i := range 256 {
			every.SetInt(i, int64(i-128))
		}
		f := extract([]*ir.Op{op}, []*ir.Value{x}, op.Results())
		f.Body().Arg(0).Type, f.Body().Last().Operand(0).Type = ir.Tensor(ir.F32, 256), ir.Unranked(op.Result(0).Elem())
		f.SyncSignature()
		p, err := compile(ctx, f, nil)
		if err != nil {
			return err
		}
		results, err := p.run(ctx, []*tensor.Tensor{quant.Dequantize(every, in)})
		if err != nil {
			return err
		}
		e := emitter{ir.Before(op)}
		index := e.named("stored").Value("tfl.cast", stored.Tensor().WithElem(ir.I32), nil, stored)
		index = e.named("index").add(index, e.integer(128))
		if castsToWideInteger(op) {
			op.Replace(e.gather(e.constant(results[0].Reshape(256)), index, op.Result(0).Type))
			continue
		}
		out, _ := quantize.Result(0).Quant()
		table := passquant.QConst(e.named("table").Builder, ir.Dense(quant.Quantize(results[0].Reshape(256), out)), out)
		quantize.Replace(e.gather(table, index, quantize.Result(0).Type))
	}
	rewrite.EraseDead(fn)
	return nil
}
