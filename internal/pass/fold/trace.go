package fold

import (
	"errors"
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/tensor"
)

// standIns are the sizes that take the place of open extents, one size for each trace. An extent that comes out the
// same in all is static. The least expose a clamp, the greatest a long stride, and the larger ones divide evenly.
var standIns = []standIn{{1, 1}, {2, 2}, {192, 96}, {96, 96}, {80640, 80640}}

// standIn has a size for the first operand and one for the rest, which may differ to expose a dependence on their gap.
// The zero standIn allows no open extent.
type standIn struct{ first, rest int }

var errUntraceable = errors.New("the op has no rule, or an operand is not a ranked tensor")

// apply runs op's rule on core values.
func apply(c *lower.Context, op *ir.Op, in []*ir.Value) (out []*ir.Value, err error) {
	rule := c.Rule(op)
	if rule == nil {
		return nil, errUntraceable
	}
	if err = c.Try(func() { out = rule(c, op, in) }); err == nil && (len(out) != len(op.Results()) || slices.Contains(out, nil)) {
		err = errUntraceable
	}
	return out, err
}

// tracer finds what an op's rule says of its results.
type tracer struct {
	rules   []lower.Rules
	context *lower.Context
	// guessIndices also gives the stand-in to unknown index-like operands, for rules that must see their values.
	guessIndices bool
}

func (t *tracer) builder() *lower.Context {
	if t.context == nil {
		t.context = lower.New(t.rules...)
		t.context.MaxBytes, t.context.MaxComputed = math.MaxInt, maxTracked
	}
	t.context.Count = 0
	return t.context
}

// trace runs op's rule with the stand-in for every open extent.
func (t *tracer) trace(op *ir.Op, operands []fact, sizes standIn) (in, out []*ir.Value, err error) {
	c := t.builder()
	in = make([]*ir.Value, len(operands))
	for i, f := range operands {
		if op.Operand(i).IsNone() {
			continue
		}
		if !f.typ.Ranked() || ir.DTypeOf(f.typ) == tensor.Invalid || sizes.first == 0 && !f.typ.Static() {
			return nil, nil, errUntraceable
		}
		in[i], sizes.first = t.operand(f, sizes.first), sizes.rest
	}
	out, err = apply(c, op, in)
	return in, out, err
}

func (t *tracer) operand(f fact, size int) *ir.Value {
	c, dtype, shape := t.context, ir.DTypeOf(f.typ), slices.Clone(f.typ.Shape())
	switch {
	case f.constant():
		return c.Const(f.value)
	case f.indexLike() && shape.Len() > 0 && (f.partial || t.guessIndices):
		var parts []*ir.Value
		for _, element := range f.elements().Ints() {
			switch {
			case !isUnknown(element):
				parts = append(parts, c.Const(tensor.FromInts(dtype, element)))
			case t.guessIndices:
				parts = append(parts, c.Const(tensor.FromInts(dtype, size)))
			default:
				parts = append(parts, core.Input(dtype, tensor.Shape{1}))
			}
		}
		return c.Reshape(c.Concat(0, parts...), shape...)
	}
	for axis, extent := range shape {
		if extent == ir.Dynamic {
			shape[axis] = size
		}
	}
	return core.Input(dtype, shape)
}

// results returns the facts that follow from op's rule, or nil.
func (t *tracer) results(op *ir.Op, operands []fact) []fact {
	t.guessIndices = false
	_, out, err := t.trace(op, operands, standIn{})
	if err == nil {
		facts := make([]fact, len(out))
		for i, v := range out {
			if facts[i].typ = v.Tensor(); v.Shape().Len() <= maxTracked && v.DType() == op.Result(i).DType() {
				facts[i].value = v.Const()
			}
		}
		return facts
	}
	if errors.Is(err, errUntraceable) {
		if op.Has(ir.Elementwise) && len(op.Results()) == 1 {
			return []fact{{typ: broadcast(operands)}}
		}
		if facts := t.sample(op, operands); facts != nil {
			return facts
		}
	}
	t.guessIndices = true
	return t.sample(op, operands)
}

// sample traces with each stand-in and keeps what the traces agree on. One trace alone tells only the ranks.
func (t *tracer) sample(op *ir.Op, operands []fact) []fact {
	var facts []fact
	traces := 0
	for _, sizes := range standIns {
		if sizes.first != sizes.rest && !t.guessIndices && !slices.ContainsFunc(operands[1:], func(f fact) bool { return !f.typ.Static() }) {
			continue
		}
		_, out, err := t.trace(op, operands, sizes)
		if errors.Is(err, lower.ErrDeferred) || errors.Is(err, errUntraceable) {
			return nil
		} else if err != nil {
			continue
		}
		traces++
		for i, v := range out {
			if traces == 1 {
				facts = append(facts, fact{typ: v.Tensor()})
			}
			facts[i].typ = Join(facts[i].typ, v.Tensor())
		}
	}
	byValue := op.Is("tf.Unique", "tfl.unique", "tf.ListDiff", "tf.DynamicPartition")
	for i, f := range facts {
		// An empty result may come only of giving different unknowns the same size.
		if f.typ.Ranked() && (traces == 1 || byValue || slices.Contains(f.typ.Shape(), 0)) {
			facts[i].typ = open(f.typ.Rank())
		}
	}
	return facts
}

// ResultTypes returns op's result types, made as exact as its operands allow. It does not look into regions or callees.
func ResultTypes(op *ir.Op, rules ...lower.Rules) []ir.Type {
	s := inference{tracer: tracer{rules: rules}, facts: map[*ir.Value]fact{}}
	types := ir.TypesOf(op.Results())
	for i, f := range s.lookBack(op, shapeArithmeticDepth) {
		if declared, ok := types[i].(ir.TensorType); ok {
			types[i] = Refine(declared, f.typ)
		}
	}
	return types
}

// shapeArithmeticDepth is how many ops back ResultTypes follows the computing of a shape.
const shapeArithmeticDepth = 6

func (s *inference) lookBack(op *ir.Op, depth int) []fact {
	for _, v := range op.Operands() {
		if _, seen := s.facts[v]; !seen && depth > 0 && v.Op() != nil && !v.Op().Has(ir.Constant) && declaredFact(v).indexLike() {
			s.record(v.Op().Results(), s.lookBack(v.Op(), depth-1))
		}
	}
	return s.plain(op, s.lookup(op.Operands()))
}
