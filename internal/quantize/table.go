package quantize

import (
	"context"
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
	if !op.Has(ir.Elementwise) || len(varying) != 1 || !passquant.IsReal(varying[0]) || varying[0].Type != op.Result(0).Type {
		return nil
	}
	return varying[0]
}

// tabulate replaces each such op that has no int8 kernel by a table of its 256 results:
// quantize(f(dequantize(x))) → gather(table, cast(x) + 128).
func tabulate(ctx context.Context, fn *ir.Op) error {
	for _, op := range fn.Inside() {
		if op.Block() == nil || Mode(op.Str(modeAttr)).activations() != tensor.Int8 || len(op.Results()) != 1 {
			continue
		}
		x, quantize := tableOperand(op), op.Result(0).OnlyUser()
		if x == nil || x.From(passquant.DequantizeOp) == nil || !quantize.Is(passquant.QuantizeOp) {
			continue
		}
		stored := x.Op().Operand(0)
		in, _ := stored.Quant()
		out, _ := quantize.Result(0).Quant()
		every := tensor.New(tensor.Int8, 256)
		for i := range 256 {
			every.SetInt(i, int64(i-128))
		}
		f := extract([]*ir.Op{op}, []*ir.Value{x}, op.Results())
		f.Body().Arg(0).Type, f.Body().Last().Operand(0).Type = ir.Tensor(ir.F32, 256), ir.Unranked(ir.F32)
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
		table := passquant.QConst(e.named("table").Builder, ir.Dense(quant.Quantize(results[0].Reshape(256), out)), out)
		index := e.named("stored").Value("tfl.cast", stored.Tensor().WithElem(ir.I32), nil, stored)
		index = e.named("index").add(index, e.integer(128))
		quantize.Replace(e.gather(table, index, quantize.Result(0).Type))
	}
	rewrite.EraseDead(fn)
	return nil
}
