package engine

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/kernel/expr"
	"github.com/quern-ml/quern/internal/kernel/isa"
	"github.com/quern-ml/quern/tensor"
)

func (t *translator) dequantize(op *ir.Op) *node {
	x, shape := op.Operand(0), op.Result(0).Shape()
	if !t.floatable(x) {
		return nil
	}
	scale, oneScale := uniform(op.Operand(1), x.Shape())
	zero, oneZero := uniform(op.Operand(2), x.Shape())
	if oneScale && oneZero && exactInFloat(x.DType()) && shape.Equal(x.Shape()) {
		offset := -float32(zero) - float32(t.shift(x.DType()))
		return t.cheaply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
			return g.Mul(g.Plus(in[0], offset), g.Const(float32(scale)))
		}, tensor.Float32, t.node(x))
	}
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Mul(g.Sub(in[0], in[2]), in[1]) },
		tensor.Float32, t.float(x), t.node(op.Operand(1)), t.float(op.Operand(2)))
}

// quantize does Quantize and Requantize: one multiply-add for each term, and a saturation that the store usually does for free.
func (t *translator) quantize(op *ir.Op) *node {
	x, scale, zero, v := op.Operand(0), op.Operand(1), op.Operand(2), op.Result(0)
	const exactRange = 1 << 21 // in which a float's rounding errors are well below a step
	small := v.DType() == tensor.Int32 && op.Is(core.Requantize) && op.Int("min") >= -exactRange && op.Int("max") <= exactRange
	if !exactInFloat(v.DType()) && !small || !t.floatable(x) || op.Is(core.Requantize) && !isConstant(scale) {
		return nil
	}
	shift := float64(t.shift(v.DType()))
	least, greatest := v.DType().Range()
	if op.Is(core.Requantize) {
		least, greatest = max(least, int64(op.Int("min"))), min(greatest, int64(op.Int("max")))
	}
	s := saturation{least: float64(least) + shift, greatest: float64(greatest) + shift, dtype: t.stored(v.DType())}
	step, oneScale := uniform(scale, x.Shape())
	offset, oneZero := uniform(zero, x.Shape())
	switch {
	case op.Is(core.Requantize):
		s.bounded = slices.Max(scale.Const().Floats()) < 0.99 && x.DType() == tensor.Int32
		return t.affine(t.float(x), t.float(scale), t.shifted(t.float(zero), int(shift), tensor.Float32), s)
	case oneScale && oneZero && step > 0:
		return t.quantizeLinear(x, 1/step, offset+shift, s)
	}
	multiplier := t.apply(powers[-1], tensor.Float32, t.node(scale))
	return t.affine(t.node(x), multiplier, t.shifted(t.float(zero), int(shift), tensor.Float32), s)
}

// saturation is the end of a quantization, in the stored form.
type saturation struct {
	least, greatest float64
	bounded         bool
	dtype           tensor.DType
}

func (s saturation) of(g *expr.Graph, x expr.Ref) expr.Ref {
	if x = g.Saturate(x, float32(s.least), float32(s.greatest), s.bounded); s.dtype == tensor.Int32 {
		return g.Unary(isa.FloatToInt, x)
	}
	return x
}

func (t *translator) affine(x, multiplier, offset *node, s saturation) *node {
	return t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref { return s.of(g, multiplyAdd(g, in[0], in[1], in[2])) },
		s.dtype, x, multiplier, offset)
}

func multiplyAdd(g *expr.Graph, x, multiplier, offset expr.Ref) expr.Ref {
	if c, ok := g.Constant(offset); ok && c == 0 {
		return g.Mul(x, multiplier)
	}
	return g.MulAdd(x, multiplier, offset)
}

// quantizeLinear folds the clamps, sums and scalings before a quantization into its own constants.
func (t *translator) quantizeLinear(x *ir.Value, multiplier, offset float64, s saturation) *node {
	for op := x.Op(); op.Is(core.Max, core.Min); op = x.Op() {
		bound, ok := scalarOf(op.Operand(1))
		if !ok || math.IsNaN(bound) || !op.Operand(0).Shape().Equal(x.Shape()) {
			break
		}
		if bound = min(max(math.Round(bound*multiplier)+offset, s.least), s.greatest); op.Is(core.Max) {
			s.least = bound
		} else {
			s.greatest = bound
		}
		x = op.Operand(0)
	}
	form := linear{offset: offset}
	if !t.addTerms(&form, x, multiplier, 0) {
		form = linear{terms: []*node{t.node(x)}, weights: []float64{multiplier}, offset: offset}
	} else {
		s.bounded = form.reach < 1<<30
	}
	n := t.apply(func(g *expr.Graph, in []expr.Ref) expr.Ref {
		sum := g.Const(float32(form.offset))
		for i, term := range in {
			sum = multiplyAdd(g, term, g.Const(float32(form.weights[i])), sum)
		}
		return s.of(g, sum)
	}, s.dtype, form.terms...)
	return n.reshape(x.Shape()...)
}

// linear is a weighted sum of stored integers.
type linear struct {
	terms         []*node
	weights       []float64
	offset, reach float64
}

// addTerms adds weight × v to the form, and reports whether v is linear in dequantized values.
func (t *translator) addTerms(form *linear, v *ir.Value, weight float64, depth int) bool {
	const deepest = 2
	op := v.Op()
	if op == nil || depth > deepest {
		return false
	}
	switch op.Name() {
	case core.Dequantize:
		x := op.Operand(0)
		scale, oneScale := uniform(op.Operand(1), x.Shape())
		zero, oneZero := uniform(op.Operand(2), x.Shape())
		if !oneScale || !oneZero || !exactInFloat(x.DType()) {
			return false
		}
		form.terms, form.weights = append(form.terms, t.node(x)), append(form.weights, weight*scale)
		form.offset -= weight * scale * (zero + float64(t.shift(x.DType())))
		form.reach += math.Abs(weight*scale) * (math.MaxUint16 + math.Abs(zero))
		return true
	case core.Add:
		return t.addTerms(form, op.Operand(0), weight, depth+1) && t.addTerms(form, op.Operand(1), weight, depth+1)
	case core.Sub:
		return t.addTerms(form, op.Operand(0), weight, depth+1) && t.addTerms(form, op.Operand(1), -weight, depth+1)
	case core.Mul:
		factor, ok := scalarOf(op.Operand(1))
		return ok && t.addTerms(form, op.Operand(0), weight*factor, depth+1)
	}
	return false
}

// origin is the 8-bit value that another is a function of. curved says that the function is more than scaling and clamping.
type origin struct {
	value  *ir.Value
	curved bool
}

func (t *translator) findOrigins() {
	t.origins = map[*ir.Value]origin{}
	for _, op := range t.ops {
		if o, ok := t.originOf(op); ok {
			t.origins[op.Result(0)] = o
		}
	}
}

func (t *translator) originOf(op *ir.Op) (origin, bool) {
	operands := op.Operands()
	if op.Is(core.Lookup) && isConstant(operands[1]) {
		operands = operands[:1]
	} else if !op.Has(ir.Elementwise) {
		return origin{}, false
	}
	joint := origin{curved: !op.Is(core.Dequantize, core.Quantize, core.Max, core.Min, core.Convert)}
	for _, x := range operands {
		o, derived := t.origins[x]
		switch {
		case isConstant(x) && x.Shape().Len() == 1:
			continue
		case !derived && isByte(x.DType()) && !isConstant(x):
			o.value = x
		}
		if o.value == nil || joint.value != nil && joint.value != o.value {
			return origin{}, false
		}
		joint = origin{o.value, joint.curved || o.curved}
	}
	return joint, joint.value != nil
}

// tabulated returns an 8-bit function of an 8-bit value as one lookup, or a Lookup op of any type that kernels hold.
func (t *translator) tabulated(v *ir.Value) *node {
	o := t.origins[v]
	if !o.curved || !isByte(v.DType()) && (v.From(core.Lookup) == nil || !exactInFloat(v.DType())) {
		return nil
	}
	// Entry i is for the value that is stored as the byte i.
	every := tensor.New(o.value.DType(), 256)
	for i := range 256 {
		every.SetInt(i, int64(i-t.shift(o.value.DType())))
	}
	results := evaluate(v, map[*ir.Value]*tensor.Tensor{o.value: every})
	if results == nil {
		return nil
	}
	entries, work := make([]uint32, 256), &elementwise{}
	work.apply = func(g *expr.Graph, in []expr.Ref) expr.Ref { return g.Lookup(g.Unary(isa.FloatToInt, in[0]), &entries) }
	if isByte(v.DType()) && t.Target.ByteTables {
		work.table = new([256]byte)
	}
	for i := range entries {
		if entries[i] = laneBits(results, i, t.shift(v.DType())); work.table != nil {
			work.table[i] = byte(int(results.Int(i)) + t.shift(v.DType()))
		}
	}
	x := t.node(o.value)
	return t.new(work, t.stored(v.DType()), x.shape, x).reshape(v.Shape()...)
}

// evaluate returns v's elements for the 256 that are known of its origin, or nil if some of them give an error.
func evaluate(v *ir.Value, known map[*ir.Value]*tensor.Tensor) *tensor.Tensor {
	if c := v.Const(); c != nil {
		return c.Reshape(c.Len())
	}
	if result, ok := known[v]; ok {
		return result
	}
	var operands []*tensor.Tensor
	for _, x := range v.Op().Operands() {
		operands = append(operands, evaluate(x, known))
	}
	known[v] = tensor.New(v.DType(), 256)
	if slices.Contains(operands, nil) || eval.Into(v.Op(), operands, known[v]) != nil {
		known[v] = nil
	}
	return known[v]
}
