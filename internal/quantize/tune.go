package quantize

import (
	"context"
	"maps"
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// tuner takes a few samples through the float model and the rounding one side by side, a layer at a time.
// It fits each layer's weights to the inputs that the layer will really get, so errors do not pile up.
type tuner struct {
	ctx            context.Context
	options        Options
	samples        int
	exact, rounded map[*ir.Value][]*tensor.Tensor
	algebra        *algebra
}

func tunable(op *ir.Op) bool {
	return hasConstantWeights(op) && !op.Is("tfl.transpose_conv") && Mode(op.Str(modeAttr)).Calibrated() &&
		op.Operand(0).From(passquant.DequantizeOp) != nil
}

// tune rounds the weights of the layers in fn's top block, whose activations' types are recorded.
func tune(ctx context.Context, fn *ir.Op, samples []Sample, options Options) error {
	t := tuner{ctx, options, len(samples), map[*ir.Value][]*tensor.Tensor{}, map[*ir.Value][]*tensor.Tensor{}, newAlgebra(ctx)}
	for i, arg := range fn.Body().Args() {
		for _, sample := range samples {
			t.exact[arg] = append(t.exact[arg], sample.Inputs[i])
		}
		t.rounded[arg] = t.exact[arg]
	}
	// A stretch starts at a layer with weights, and runs up to the next.
	stretches, lastUse := [][]*ir.Op{nil}, map[*ir.Value]int{}
	for op := range fn.Body().Ops() {
		if tunable(op) {
			stretches = append(stretches, nil)
		}
		if last := len(stretches) - 1; !op.Has(ir.Constant) && !op.Has(ir.Terminator) {
			stretches[last] = append(stretches[last], op)
			for _, v := range op.Inputs() {
				lastUse[v] = last
			}
		}
	}
	for i, ops := range stretches {
		if err := t.advance(ops, func(v *ir.Value) bool { return lastUse[v] > i }); err != nil {
			return err
		}
		for _, values := range []map[*ir.Value][]*tensor.Tensor{t.exact, t.rounded} {
			maps.DeleteFunc(values, func(v *ir.Value, _ []*tensor.Tensor) bool { return lastUse[v] <= i })
		}
		options.report("tuning", i+1, len(stretches))
	}
	return nil
}

// separable reports whether fn can run in stretches: all its state must pass between its ops as tensors.
func separable(fn *ir.Op) bool {
	return !slices.ContainsFunc(fn.Inside(), func(op *ir.Op) bool {
		return op.Is("tfl.call_once", "func.call") ||
			slices.ContainsFunc(op.Results(), func(v *ir.Value) bool { return v.DType() == tensor.Invalid && !v.IsNone() })
	})
}

func (t *tuner) advance(ops []*ir.Op, usedLater func(*ir.Value) bool) error {
	if len(ops) == 0 {
		return nil
	}
	var inputs, outputs []*ir.Value
	for _, op := range ops {
		for _, v := range op.Inputs() {
			if t.exact[v] != nil && !slices.Contains(inputs, v) {
				inputs = append(inputs, v)
			}
		}
		outputs = append(outputs, slices.DeleteFunc(slices.Clone(op.Results()), func(v *ir.Value) bool { return !usedLater(v) })...)
	}
	exact := extract(ops, inputs, outputs)
	for _, op := range exact.Inside() {
		if op.Is(passquant.DequantizeOp) {
			op.Replace(op.Operand(0).Op().Operand(0))
		}
	}
	rewrite.EraseDead(exact)
	if layer := ops[0]; tunable(layer) {
		x := layer.Operand(0)
		weights, err := fitLayer(t.algebra, layer, t.exact[x], t.rounded[x], t.options)
		if err != nil {
			return layer.Errorf("cannot be tuned: %w", err)
		}
		defer recordWeights(layer, weights)
	}
	if len(outputs) == 0 {
		return nil
	}
	if err := t.run(exact, inputs, outputs, t.exact); err != nil {
		return err
	}
	return t.run(extract(ops, inputs, outputs), inputs, outputs, t.rounded)
}

func (t *tuner) run(fn *ir.Op, inputs, outputs []*ir.Value, values map[*ir.Value][]*tensor.Tensor) error {
	p, err := compile(t.ctx, fn, nil)
	if err != nil {
		return err
	}
	args := make([]*tensor.Tensor, len(inputs))
	for sample := range t.samples {
		for i, v := range inputs {
			args[i] = values[v][sample]
		}
		results, err := p.keep(t.ctx, args)
		if err != nil {
			return err
		}
		for i, v := range outputs {
			values[v] = append(values[v], results[i])
		}
	}
	return nil
}
