package quantize

import (
	"errors"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/pass/generic"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// model is a float function, with what is known about its values.
type model struct {
	fn    *ir.Op
	stats map[*ir.Value]*Tensor
	hints map[*ir.Value]hint
}

// hint is what a rewrite knows about the range that a value needs.
type hint struct {
	// headroom, if set, widens the range that was seen, and forbids clipping it.
	headroom float64
	// spread, if set, limits the top of a positive range to this multiple of its bottom.
	spread float64
	// like is a value whose type this one should share, or nil.
	like *ir.Value
}

// ErrQuantized is the error for a model that has integer layers.
var ErrQuantized = errors.New("the model is quantized already")

// newModel returns a copy of the module's main function, with its constants in float32.
func newModel(module *ir.Op) (*model, error) {
	fn, err := flatten(module)
	if err != nil {
		return nil, err
	}
	module = fn.Parent()
	for _, op := range module.Inside() {
		if slices.ContainsFunc(op.Results(), (*ir.Value).IsQuantized) {
			return nil, fmt.Errorf("%w, at layer %q: start from its float form", ErrQuantized, op.Loc.Name)
		}
		if op.Is(passquant.DequantizeOp) && op.Operand(0).Const() != nil {
			op.Replace(passquant.Const(ir.Before(op), toFloat32(op.Operand(0).Const())))
		} else if op.Is("tfl.densify") {
			op.Replace(op.Operand(0))
		}
	}
	rewrite.EraseDead(module)
	return modelOf(fn), nil
}

func modelOf(fn *ir.Op) *model { return &model{fn, map[*ir.Value]*Tensor{}, map[*ir.Value]hint{}} }

// flatten returns the main function of a copy of the module, with its calls inlined and a name of its own for each layer.
func flatten(module *ir.Op) (*ir.Op, error) {
	module = module.Clone(ir.Mapping{})
	if err := generic.Inline(module); err != nil {
		return nil, err
	}
	generic.RemoveDeadSymbols(module)
	entries := tfl.Entries(module)
	if len(entries) == 0 {
		return nil, errors.New("the model has no graph")
	}
	// The numbers are those that a .tflite file gives to repeated names.
	for _, fn := range entries {
		repeats := map[string]int{}
		for _, op := range fn.Inside() {
			if name := op.Loc.Name; name != "" && !op.Has(ir.Constant) && len(op.Results()) > 0 {
				if repeats[name]++; repeats[name] > 1 {
					op.Loc.Name = fmt.Sprint(name, "_", repeats[name]-1)
				}
			}
		}
	}
	return entries[0], nil
}

// cloneFunc copies fn's whole module, and returns the copy of fn.
func cloneFunc(fn *ir.Op, copies ir.Mapping) *ir.Op {
	return ir.Symbols(fn.Parent().Clone(copies))[fn.Symbol()]
}

// clone returns a copy whose program can change. The statistics stay shared.
func (m *model) clone() *model {
	copies := ir.Mapping{}
	c := modelOf(cloneFunc(m.fn, copies))
	for v, t := range m.stats {
		if copies[v] != nil {
			c.stats[copies[v]] = t
		}
	}
	for v, h := range m.hints {
		if h.like = copies[h.like]; copies[v] != nil {
			c.hints[copies[v]] = h
		}
	}
	return c
}

// seen returns the range of a constant, or what calibration saw of any other value.
func (m *model) seen(v *ir.Value) (quant.Range, bool) {
	switch t := m.stats[v]; {
	case passquant.IsRealConst(v):
		return quant.Extent(tensor.Data[float32](v.Const())), true
	case t != nil:
		return t.Range(), t.Runs > 0
	case isRearranged(v):
		return m.seen(v.Op().Operand(0))
	}
	return quant.Range{}, false
}

// nameOf returns the name of the layer or the input that defines v.
func nameOf(v *ir.Value) string {
	if v.Op() != nil {
		return v.Op().Loc.Name
	}
	owner := v.Block().Parent()
	if owner.Is(ir.FuncOp) {
		return tfl.Inputs(owner)[v.Index()].Name
	}
	return owner.Loc.Name
}

// channels returns the extent of v's last axis, or a negative number if that is not known.
func channels(v *ir.Value) int {
	if v.Rank() < 1 {
		return ir.Dynamic
	}
	return v.Shape()[v.Rank()-1]
}
