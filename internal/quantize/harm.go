package quantize

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// unrounded is a quantized function with all its rounding taken out, so that one layer's at a time can be put back.
type unrounded struct {
	fn     *ir.Op
	layers []*rounding
}

// rounding is the error that one layer brings in.
type rounding struct {
	name, op string
	// original is the layer's result in the quantized function.
	original *ir.Value
	// value is the same result in the unrounded one, and is rounded to typ unless that is nil.
	value *ir.Value
	typ   *ir.QuantType
	// constants holds the layer's weights and bias with their error, by operand.
	constants map[int]*tensor.Tensor
	// weights is the type in which the largest of them is stored.
	weights tensor.DType
}

// unround takes the rounding out of a copy of fn. The weights come from the float function wherever it has the same layer.
func unround(fn, float *ir.Op) unrounded {
	copies, sources := ir.Mapping{}, layersByName(float)
	u := unrounded{fn: cloneFunc(fn, copies)}
	for _, v := range defined(fn) {
		op := v.Op()
		r := &rounding{name: nameOf(v), op: "input", original: v, value: copies[v], constants: map[int]*tensor.Tensor{}}
		if t, ok := v.Quant(); ok && !movesOnly(v) {
			r.typ = &t
		}
		if op != nil {
			if r.op = op.Name(); v.Index() == 0 && !op.Is(passquant.DequantizeOp) {
				r.restoreConstants(op, sources[r.name])
			}
		}
		if r.typ != nil || len(r.constants) > 0 {
			u.layers = append(u.layers, r)
		}
	}
	u.toFloat()
	return u
}

// movesOnly reports whether v holds integers that were rounded somewhere else.
func movesOnly(v *ir.Value) bool {
	op := owner(v)
	if op.Is("tfl.gather") && op.Operand(0).Const() != nil {
		return false
	}
	return passquant.RuleOf(op).SameScale && !op.Is("tfl.average_pool_2d", "tfl.resize_bilinear") || len(op.Regions()) > 0 && !op.Is(ir.FuncOp)
}

func layersByName(fn *ir.Op) map[string]*ir.Op {
	layers := map[string]*ir.Op{}
	for _, op := range fn.Inside() {
		if isLayer(op) && op.Loc.Name != "" && !op.Is(passquant.DequantizeOp, passquant.QuantizeOp) {
			layers[op.Loc.Name] = op
		}
	}
	return layers
}

// storedConstant returns the constant that v is or is expanded from, or nil.
func storedConstant(v *ir.Value) *ir.Value {
	if op := v.From(passquant.DequantizeOp); op != nil {
		v = op.Operand(0)
	}
	if _, ok := v.Dense(); !ok {
		return nil
	}
	return v
}

// realValues returns the numbers for which a constant stands, or nil if they are not real.
func realValues(constant *ir.Value) *tensor.Tensor {
	if t, ok := constant.Quant(); ok && quant.Fits(t, constant.Shape()) {
		return quant.Dequantize(constant.Const().Convert(t.Storage), t)
	}
	if !constant.DType().IsFloat() {
		return nil
	}
	return toFloat32(constant.Const())
}

// restoreConstants notes op's rounded constants, and gives its unrounded copy the exact ones of source, which may be nil.
func (r *rounding) restoreConstants(op, source *ir.Op) {
	// A layer whose input was rescaled has weights that the source's cannot stand in for.
	same := source.Is(op.Name()) && len(source.Operands()) == len(op.Operands()) &&
		!slices.ContainsFunc(op.Operands(), rescaled) && !rescaled(op.Result(0))
	random, largest := rand.New(rand.NewPCG(1, 1)), 0
	for i, v := range op.Operands() {
		stored := storedConstant(v)
		if stored == nil || stored.DType() == tensor.Float32 || realValues(stored) == nil {
			continue
		}
		values := realValues(stored)
		if values.Len() > largest {
			largest, r.weights = values.Len(), stored.DType()
		}
		t, quantized := stored.Quant()
		if exact := exactValues(source, i, same); exact != nil && exact.Shape().Equal(values.Shape()) {
			r.constants[i] = values
			replaceConstant(r.value.Op(), i, exact)
		} else if quantized && values.Len() > 1 && t.Storage.Bits() <= 8 {
			// Without the exact weights, noise of half a step stands for their rounding.
			noise := mapped(values, func(int, float32) float32 { return random.Float32() - 0.5 })
			quant.ScaleChannels(noise, t.Axis, tensor.Data[float32](tensor.FromFloats(tensor.Float32, t.Scales()...)))
			exact := tensor.Data[float32](values)
			r.constants[i] = mapped(noise, func(at int, x float32) float32 { return exact[at] + x })
		}
	}
}

func exactValues(source *ir.Op, i int, same bool) *tensor.Tensor {
	if !same || storedConstant(source.Operand(i)) == nil {
		return nil
	}
	return realValues(storedConstant(source.Operand(i)))
}

// toFloat makes every quantized value real.
func (u *unrounded) toFloat() {
	ops, moved := u.fn.Parent().Inside(), ir.Mapping{}
	for _, op := range ops {
		if op.Is("tfl.cast") && op.Operand(0).IsQuantized() { // it reads the integers themselves
			t, _ := op.Operand(0).Quant()
			op.SetOperand(0, passquant.Quantized(ir.Before(op), op.Operand(0), t, ""))
		}
	}
	for _, op := range ops {
		values := op.Results()
		for _, region := range op.Regions() {
			values = append(values, region.Entry().Args()...)
		}
		switch {
		case op.Has(ir.Constant) && (op.Result(0).IsQuantized() || op.Result(0).DType() == tensor.Float16):
			if real := realValues(op.Result(0)); real != nil {
				op.Replace(passquant.Const(ir.Before(op), real))
			}
		case op.Is(passquant.QuantizeOp, passquant.DequantizeOp):
			moved[op.Result(0)] = op.Operand(0)
			op.Replace(op.Operand(0))
		default:
			for _, v := range values {
				if v.IsQuantized() {
					v.Type = v.Tensor().WithElem(ir.F32)
				}
			}
		}
	}
	for _, fn := range ir.Funcs(u.fn.Parent()) {
		fn.SyncSignature()
	}
	for _, r := range u.layers {
		r.value = moved.Get(r.value)
	}
}

// The harm of every layer is measured on as many samples as this much arithmetic allows.
const (
	harmMultiplyAdds = 2e11
	fewestForHarm    = 2
	mostForHarm      = 256
)

// harms returns, for each layer, the relative error of the outputs when that layer alone rounds.
func (u unrounded) harms(ctx context.Context, data Data, progress func(stage string, done, total int)) ([]float64, error) {
	count := min(max(int(harmMultiplyAdds/(multiplyAdds(u.fn)*float64(len(u.layers)+1))), fewestForHarm), mostForHarm, data.Len)
	exact, err := compile(ctx, u.fn, nil)
	if err != nil {
		return nil, err
	}
	var samples []Sample
	var wants [][]*tensor.Tensor
	err = data.each(u.fn, func(i int, sample Sample) error {
		if !spread(i, count, data.Len) {
			return nil
		}
		want, err := exact.keep(ctx, sample.Inputs)
		samples, wants = append(samples, sample), append(wants, want)
		return err
	})
	if err != nil {
		return nil, err
	}
	harms := make([]float64, len(u.layers))
	for i, layer := range u.layers {
		p, err := compile(ctx, u.with(layer), nil)
		if err != nil {
			return nil, err
		}
		var m meter
		for s, sample := range samples {
			got, err := p.run(ctx, sample.Inputs)
			if err != nil {
				return nil, err
			}
			m.add(sample, wants[s], got)
		}
		harms[i] = m.error(false).Relative
		progress("ranking layers", i+1, len(harms))
	}
	return harms, nil
}

// with returns a copy of the function in which one layer rounds.
func (u unrounded) with(layer *rounding) *ir.Op {
	copies := ir.Mapping{}
	fn := cloneFunc(u.fn, copies)
	v := copies[layer.value]
	for i, values := range layer.constants {
		replaceConstant(v.Op(), i, values)
	}
	if layer.typ != nil {
		passquant.Annotate(v, *layer.typ, "")
	}
	return fn
}

// multiplyAdds estimates the arithmetic of one run, counting a stored element as ten.
func multiplyAdds(fn *ir.Op) float64 {
	sum := 1.0
	for _, v := range defined(fn) {
		size, work := 1.0, 10.0
		for _, extent := range v.Shape() {
			size *= float64(max(extent, 1))
		}
		if op := v.Op(); op != nil && hasConstantWeights(op) {
			work += float64(op.Operand(1).Shape().Len() / op.Operand(1).Shape()[passquant.RuleOf(op).Product.Axis])
		}
		sum += size * work
	}
	return sum
}
