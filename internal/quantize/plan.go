package quantize

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	passquant "github.com/quern-ml/quern/internal/pass/quant"
	"github.com/quern-ml/quern/tensor"
)

// plan chooses the type of every activation.
type plan struct {
	*model
	options Options
	groups  map[*ir.Value]*group
	domains map[tensor.DType]*domains
	ranges  map[groupAt]quant.Range
	// required holds the ranges that some values must cover, whatever the samples say.
	required map[*ir.Value]quant.Range
}

// group is a set of values that share one type, because the ops between them cannot change it.
type group struct{ values []*ir.Value }

type groupAt struct {
	*group
	storage tensor.DType
}

func newPlan(m *model, options Options) *plan {
	p := &plan{m, options, map[*ir.Value]*group{}, map[tensor.DType]*domains{}, map[groupAt]quant.Range{}, map[*ir.Value]quant.Range{}}
	for _, storage := range []tensor.DType{tensor.Int8, tensor.Int16} {
		p.domains[storage] = newDomains(m, storage)
	}
	values := passquant.Reals(defined(m.fn))
	for _, v := range values {
		p.groups[v] = &group{[]*ir.Value{v}}
	}
	for _, v := range values {
		if like := m.hints[v].like; like != nil {
			p.join(v, like)
		}
		for _, use := range v.Uses() {
			p.join(append(sharers(use), v)...)
		}
	}
	for _, op := range m.fn.Inside() {
		if passquant.RuleOf(op).SameScale {
			p.join(op.Results()...)
		}
	}
	p.joinVariables()
	for _, op := range m.fn.Inside() {
		p.limitRescaling(op)
	}
	return p
}

// sharers returns the values that must have the same type as an operand.
func sharers(use ir.Use) []*ir.Value {
	op, i := use.Op, use.Index
	if op.Is("tfl.yield") && (op.Parent().Is("tfl.if") || op.Parent().Is("tfl.while") && op.Block() == op.Parent().Region(1).Entry()) {
		op = op.Parent()
	}
	switch {
	case op.Is("tfl.while"):
		return []*ir.Value{op.Result(i), op.Region(0).Entry().Arg(i), op.Region(1).Entry().Arg(i)}
	case op.Is("tfl.if") && op != use.Op:
		return []*ir.Value{op.Result(i)}
	case passquant.RuleOf(op).SameScale:
		return passquant.Reals(op.Results())
	}
	return nil
}

func (p *plan) join(values ...*ir.Value) {
	var joint *group
	for _, v := range values {
		other := p.groups[v]
		if joint == nil || other != nil && len(other.values) > len(joint.values) {
			joint, other = other, joint
		}
		if other == nil || other == joint {
			continue
		}
		joint.values = append(joint.values, other.values...)
		for _, member := range other.values {
			p.groups[member] = joint
		}
	}
}

// storageOf returns the type in which op reads and writes real numbers.
func (p *plan) storageOf(op *ir.Op) tensor.DType {
	switch {
	case op.Is("tfl.yield"):
		return p.storageOf(op.Parent())
	case op.Is(ir.FuncOp, ir.ReturnOp) && p.options.IO != tensor.Float32:
		return p.options.Mode.activations()
	}
	return Mode(op.Str(modeAttr)).activations()
}

func owner(v *ir.Value) *ir.Op {
	if v.Op() != nil {
		return v.Op()
	}
	return v.Block().Parent()
}

// rangeOf returns the range that v's group has when it is stored in the given type.
func (p *plan) rangeOf(v *ir.Value, storage tensor.DType) quant.Range {
	key := groupAt{p.groups[v], storage}
	r, ok := p.ranges[key]
	if !ok {
		for _, member := range key.values {
			r = r.Union(p.ownRange(member, storage)).Union(p.required[member])
		}
		p.ranges[key] = r
	}
	return r
}

func (p *plan) ownRange(v *ir.Value, storage tensor.DType) quant.Range {
	t, h, op := p.stats[v], p.hints[v], v.Op()
	if t == nil || t.Runs == 0 {
		return quant.Range{}
	}
	search := rangeSearch{Tensor: t, storage: storage, domain: p.domains[storage].of(v), whole: op == nil || needsPeaks(v)}
	if op != nil && passquant.IsLSTM(op) { // the kernel feeds its output back
		search.domain, search.whole = everything, true
	}
	var r quant.Range
	if h.headroom == 0 {
		r = search.choose(p.options.Method, p.options.Percentile)
	} else {
		search.whole = true
		r = search.choose(Auto, 0).Union(clamped(scaled(t.Range(), h.headroom), search.domain))
	}
	if h.spread > 0 && storage == tensor.Int8 {
		r.Max = min(r.Max, h.spread*t.Min)
	}
	if op == nil {
		return r
	}
	if clamp, ok := clamps[op.Str(tfl.Activation)]; ok {
		r = clamped(r, clamp)
	}
	// The samples need not have picked every entry of a table.
	if op.Is("tfl.gather", "tfl.gather_nd", "tfl.select", "tfl.select_v2") {
		for _, operand := range op.Operands() {
			if entries, _ := p.seen(operand); passquant.IsRealConst(operand) && clamped(entries, search.domain).Finite() {
				r = r.Union(clamped(entries, search.domain))
			}
		}
	}
	return r
}

// needsPeaks reports whether v's extreme values matter more than their squared error says.
func needsPeaks(v *ir.Value) bool {
	return slices.ContainsFunc(v.Uses(), func(use ir.Use) bool {
		op := use.Op
		return op.Is(ir.ReturnOp, "tfl.softmax", "tfl.log_softmax", "tfl.exp", "tfl.arg_max", "tfl.arg_min", "tfl.topk_v2") ||
			op.Is("tfl.reshape", "tfl.transpose", "tfl.concatenation", "tfl.squeeze", "tfl.expand_dims") && needsPeaks(op.Result(0))
	})
}

// maxRescaling is half the greatest ratio of input to output scale that TFLite's fast kernels accept.
const maxRescaling = 128

// limitRescaling widens the range of a result that is nearly dead.
func (p *plan) limitRescaling(op *ir.Op) {
	storage := p.storageOf(op)
	if storage == tensor.Float32 || len(op.Results()) != 1 || !passquant.IsReal(op.Result(0)) {
		return
	}
	steps := float64(int(1)<<storage.Bits() - 1)
	step := func(i int) float64 {
		if v := op.Operand(i); p.groups[v] != nil {
			return p.typeOf(v, storage).Scale()
		}
		r, _ := p.seen(op.Operand(i))
		return 2 * r.Reach() / steps
	}
	var finest float64
	switch product := passquant.RuleOf(op).Product; {
	case op.Is("tfl.add", "tfl.sub"):
		finest = max(step(0), step(1))
	case op.Is("tfl.mean", "tfl.sum"):
		finest = step(0)
	case op.Is("tfl.mul", "tfl.batch_matmul"):
		finest = step(0) * step(1)
	case hasConstantWeights(op):
		weights, _ := p.seen(op.Operand(product.Weights))
		finest = max(step(product.Input)*weights.Lively().Reach()/float64(weightGrid(op).Max), quant.Extent(biasOf(op)).Reach()/(1<<30))
	}
	r := p.rangeOf(op.Result(0), storage)
	if missing := finest/maxRescaling*steps - width(r); missing > 0 {
		r.Max += missing
		p.ranges[groupAt{p.groups[op.Result(0)], storage}] = r
	}
}

// typeOf returns the type of v's group.
func (p *plan) typeOf(v *ir.Value, storage tensor.DType) ir.QuantType {
	if use, ok := filledState(v); ok && p.storageOf(use.Op) == storage {
		if t, ok := p.stateType(use); ok {
			return t
		}
	}
	// If a kernel with a fixed output is the group's only source, that output needs no change.
	var sources []*ir.Op
	for _, member := range p.groups[v].values {
		if op := owner(member); !passquant.RuleOf(op).SameScale || slices.ContainsFunc(op.Operands(), passquant.IsRealConst) {
			sources = append(sources, op)
		}
		if len(sources) > 1 {
			break
		}
	}
	if len(sources) == 1 && passquant.RuleOf(sources[0]).IsFixed() {
		return passquant.RuleOf(sources[0]).FixedType(storage)
	}
	return float32Scale(passquant.ActivationType(storage, ir.PerTensor, p.rangeOf(v, storage)))
}

// float32Scale rounds a type's scale to what a .tflite file can hold.
func float32Scale(t ir.QuantType) ir.QuantType {
	scales := slices.Clone(t.Scales())
	for i, scale := range scales {
		scales[i] = float64(float32(min(scale, math.MaxFloat32)))
	}
	return quant.GridOf(t).Type(t.Axis, scales, t.Zeros())
}

// made returns the type in which v is computed, unless that is float.
func (p *plan) made(v *ir.Value) (ir.QuantType, bool) {
	switch op := owner(v); {
	case passquant.IsRealConst(v) || p.storageOf(op) == tensor.Float32:
		return ir.QuantType{}, false
	case passquant.RuleOf(op).IsFixed():
		return passquant.RuleOf(op).FixedType(p.storageOf(op)), true
	default:
		return p.typeOf(v, p.storageOf(op)), true
	}
}

var comparisons = []string{"tfl.equal", "tfl.not_equal", "tfl.less", "tfl.less_equal", "tfl.greater", "tfl.greater_equal"}

// wanted returns the type in which an op reads an operand, unless that is float or is a constant's own to choose.
func (p *plan) wanted(use ir.Use) (ir.QuantType, bool) {
	op, v, storage := use.Op, use.Op.Operand(use.Index), p.storageOf(use.Op)
	if storage == tensor.Float32 {
		return ir.QuantType{}, false
	}
	if t, ok := p.stateType(use); ok {
		return t, true
	}
	if op.Is(assignOp) {
		return p.typeOf(v, storage), true
	}
	if shared := sharers(use); len(shared) > 0 {
		return p.typeOf(shared[0], storage), true
	}
	if passquant.IsRealConst(v) {
		r, _ := p.seen(v)
		if op.Is(comparisons...) { // beyond the other operand's range, the size of a threshold makes no difference
			other, _ := p.seen(op.Operand(1 - use.Index))
			return passquant.ActivationType(storage, ir.PerTensor, clamped(r, scaled(other.Lively().Symmetric(), 4))), true
		}
		return passquant.ActivationType(storage, ir.PerTensor, r), op.Is(ir.ReturnOp) && r.Finite()
	}
	if product := passquant.RuleOf(op).Product; product != nil && product.Weights == use.Index {
		return quant.Narrow(tensor.Int8).FitSymmetric(ir.PerTensor, p.rangeOf(v, storage)), true
	}
	if t, ok := p.made(v); ok && t.Storage == storage {
		return t, true
	}
	return p.typeOf(v, storage), true
}

// record writes the types into the program, as roundings of the float values.
func (p *plan) record() {
	made, wanted := map[*ir.Value]ir.QuantType{}, map[ir.Use]ir.QuantType{}
	ops := p.fn.Inside()
	values := passquant.Reals(defined(p.fn))
	for _, op := range ops {
		if op.Has(ir.Constant) {
			values = append(values, passquant.Reals(op.Results())...)
		}
		p.recordIntermediates(op)
	}
	for _, v := range values {
		if t, ok := p.made(v); ok {
			made[v] = t
		}
		for _, use := range v.Uses() {
			if t, ok := p.wanted(use); ok {
				wanted[use] = t
			}
		}
	}
	for _, v := range values {
		uses, b := slices.Clone(v.Uses()), passquant.Behind(v)
		b.Loc.Name = nameOf(v)
		forms := map[ir.QuantType]*ir.Value{}
		if t, ok := made[v]; ok {
			forms[t] = passquant.Rounded(b, v, t, "")
			v = forms[t]
		}
		b.Loc.Name += "/converted"
		for _, use := range uses {
			t, ok := wanted[use]
			if ok && forms[t] == nil {
				forms[t] = passquant.Rounded(b, v, t, "")
			}
			if use.Op.SetOperand(use.Index, v); ok {
				use.Op.SetOperand(use.Index, forms[t])
			}
		}
	}
}
