package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// propagation works out types for the values that have none recorded, and then records them.
// An activation has one type. A constant has one for each use, since a copy costs nothing at run time.
type propagation struct {
	ops       []*ir.Op
	mark      string
	values    map[*ir.Value]ir.QuantType
	constants map[ir.Use]ir.QuantType
}

func newPropagation(fn *ir.Op, mark string) *propagation {
	return &propagation{fn.Inside(), mark, map[*ir.Value]ir.QuantType{}, map[ir.Use]ir.QuantType{}}
}

func (p *propagation) value(v *ir.Value) (ir.QuantType, bool) {
	if t, ok := p.values[v]; ok {
		return t, true
	}
	return TypeOf(v)
}

func (p *propagation) operand(op *ir.Op, i int) (ir.QuantType, bool) {
	if t, ok := p.constants[ir.Use{Op: op, Index: i}]; ok {
		return t, true
	}
	return p.value(op.Operand(i))
}

// spread carries types through the ops that keep their scale, forward and backward.
func (p *propagation) spread() {
	work := slices.Clone(p.ops)
	for i := 0; i < len(work); i++ {
		op := work[i]
		if op == nil || !RuleOf(op).SameScale {
			continue
		}
		t, ok := p.shared(op)
		if !ok {
			continue
		}
		for index, v := range slices.Concat(op.Operands(), op.Results()) {
			_, known := p.value(v)
			switch isOperand := index < len(op.Operands()); {
			case known || !IsReal(v) || isOperand && t.Axis != ir.PerTensor:
			case IsRealConst(v):
				p.constants[ir.Use{Op: op, Index: index}] = t
			case isOperand && slices.ContainsFunc(v.Uses(), func(use ir.Use) bool { return use.Op != op }):
				// Its other users would see it rounded, and clamped to a range that says nothing about it.
			default:
				p.values[v] = t
				work = append(work, v.Op())
				for _, use := range v.Uses() {
					work = append(work, use.Op)
				}
			}
		}
	}
}

// shared returns the type that the results of an op that keeps its scale should have.
// A lone operand decides, since it may have other users; several must give way to the result.
func (p *propagation) shared(op *ir.Op) (ir.QuantType, bool) {
	operands, results := Reals(op.Operands()), Reals(op.Results())
	candidates := slices.Concat(results, operands)
	if len(operands) == 1 {
		candidates = slices.Concat(operands, results)
	}
	for _, v := range candidates {
		switch t, ok := p.value(v); {
		case ok && t.Axis == ir.PerTensor:
			return t, true
		case ok && v == op.Operand(0):
			return movedAxis(op, t)
		}
	}
	return ir.QuantType{}, false
}

// movedAxis returns the per-channel type of a transpose's or a reshape's result.
func movedAxis(op *ir.Op, t ir.QuantType) (ir.QuantType, bool) {
	in, out := op.Operand(0), op.Result(0)
	axis := -1
	switch {
	case op.Is("tfl.transpose") && op.Operand(1).Const() != nil:
		axis = slices.Index(op.Operand(1).Const().Ints(), t.Axis)
	case op.Is("tfl.reshape") && in.Tensor().Static() && out.Tensor().Static() && t.Axis < in.Rank():
		for i, extent := range out.Shape() {
			if extent == in.Shape()[t.Axis] && out.Shape()[:i].Len() == in.Shape()[:t.Axis].Len() {
				axis = i
			}
		}
	}
	t.Axis = axis
	return t, axis >= 0
}

// typeBiases gives each bias the scale of the sum that it is added to.
func (p *propagation) typeBiases(wide tensor.DType) {
	for _, op := range p.ops {
		product := RuleOf(op).Product
		if product == nil || product.Bias == 0 || product.Bias >= len(op.Operands()) || !IsRealConst(op.Operand(product.Bias)) {
			continue
		}
		input, hasInput := p.operand(op, product.Input)
		filter, hasFilter := p.operand(op, product.Weights)
		if !hasInput || !hasFilter {
			continue
		}
		storage, bias := tensor.Int32, op.Operand(product.Bias).Const()
		if input.Storage == tensor.Int16 {
			storage = wide
		}
		use := ir.Use{Op: op, Index: product.Weights}
		if _, ours := p.constants[use]; ours && input.Axis == ir.PerTensor {
			filter = quant.MakeRoomForBias(filter, input.Scale(), bias.Floats())
			p.constants[use] = filter
		}
		p.constants[ir.Use{Op: op, Index: product.Bias}] = quant.Bias(storage, max(bias.Rank()-1, 0), input, filter)
	}
}

// record writes the types into the program.
func (p *propagation) record(fn *ir.Op) {
	for _, op := range append(p.ops, fn) {
		defined := op.Results()
		for _, region := range op.Regions() {
			for _, block := range region.Blocks() {
				defined = slices.Concat(defined, block.Args())
			}
		}
		for _, v := range defined {
			if t, ok := p.values[v]; ok && v.Used() {
				Annotate(v, t, p.mark)
			} else if IsRealConst(v) {
				p.recordConstant(v)
			}
		}
	}
	for _, op := range p.ops {
		if RuleOf(op).SameScale {
			reconcile(op)
		}
	}
}

// recordConstant rounds a constant once for each type that its users want. The one that is not a bias keeps the original op.
func (p *propagation) recordConstant(v *ir.Value) {
	var types []ir.QuantType
	uses := map[ir.QuantType][]ir.Use{}
	for _, use := range slices.Backward(v.Uses()) {
		if t, ok := p.constants[use]; ok {
			if uses[t] == nil {
				types = append(types, t)
			}
			uses[t] = append(uses[t], use)
		}
	}
	slices.SortStableFunc(types, func(a, b ir.QuantType) int { return b.Storage.Bits() - a.Storage.Bits() })
	for i, t := range types {
		own := v
		if i < len(types)-1 {
			own = ir.Before(v.Op()).Insert(v.Op().Clone(ir.Mapping{})).Result(0)
		}
		rounded := Rounded(Behind(own), own, t, p.mark)
		for _, use := range uses[t] {
			use.Op.SetOperand(use.Index, rounded)
		}
	}
}

// reconcile requantizes around an op that keeps its scale but was given different ones.
func reconcile(op *ir.Op) {
	operands, results := Reals(op.Operands()), Reals(op.Results())
	if len(operands) == 0 || len(results) == 0 {
		return
	}
	lead := results[0]
	if len(operands) == 1 {
		lead = operands[0]
	}
	want, ok := TypeOf(lead)
	// The uint8 concatenation kernel rescales by itself.
	if !ok || want.Axis != ir.PerTensor || op.Is("tfl.concatenation") && want.Storage == tensor.Uint8 {
		return
	}
	for i, v := range op.Operands() {
		if from := source(v); from != nil && from.Elem() != ir.Type(want) {
			b := ir.Before(v.Op())
			if op.SetOperand(i, Rounded(b, from, want, "")); !v.Used() {
				v.Op().Erase()
			}
		}
	}
	for _, v := range results {
		if to := sink(v); to != nil && to.Elem() != ir.Type(want) {
			to.Op().SetOperand(0, Quantized(ir.Before(to.Op()), v, want, ""))
		}
	}
}
