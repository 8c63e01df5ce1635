package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var controlPatterns = slices.Concat(
	on(legalizeWhile, "tf.While", "tf.WhileRegion"),
	on(legalizeIf, "tf.If", "tf.IfRegion"),
	on(legalizeCase, "tf.Case", "tf.CaseRegion"),
)

// arm is one body of a tf control-flow op: a region, or else a function.
type arm struct {
	region *ir.Region
	callee *ir.Op
}

// armsOf returns an op's regions or the functions that it runs; nil if one is missing.
func armsOf(op *ir.Op) (arms []arm) {
	for _, region := range op.Regions() {
		arms = append(arms, arm{region: region})
	}
	names, _ := tf.Callees(op)
	for _, name := range names {
		callee := op.Resolve(name)
		if name == "" || callee == nil {
			return nil
		}
		arms = append(arms, arm{callee: callee})
	}
	return arms
}

// addTo gives a tfl op the arm as its next region. A function is called with args, or with the region's own arguments if there are none.
func (a arm) addTo(op *ir.Op, args []*ir.Value) *ir.Block {
	if a.region != nil {
		return tfl.Adopt(op, a.region)
	}
	block := op.AddRegion().AddBlock()
	if op.Is("tfl.while") {
		for _, t := range a.callee.Signature().Inputs() {
			args = append(args, block.AddArg(t))
		}
	}
	if a.callee.Attr(tf.ExportedNames) == nil {
		a.callee.MakePrivate()
	}
	b := ir.AtEnd(block)
	b.Loc = op.Loc
	call := b.Op("func.call", a.callee.Signature().Results(), ir.Attrs{"callee": ir.SymbolAttr(a.callee.Symbol())}, args...)
	b.Op("tfl.yield", nil, nil, call.Results()...)
	return block
}

// While → while
func legalizeWhile(b builder, op *ir.Op) bool {
	arms := armsOf(op)
	if len(arms) != 2 {
		return false
	}
	loop := b.Op("tfl.while", ir.TypesOf(op.Results()), flags("is_stateless")(op), op.Operands()...)
	test := arms[0].addTo(loop, nil).Last()
	test.SetOperands(b.before(test).truth(test.Operand(0)))
	arms[1].addTo(loop, nil)
	return rewrite.Replace(op, loop.Results()...)
}

// truth returns a condition as TensorFlow reads it: a number is true unless it is zero.
func (b builder) truth(v *ir.Value) *ir.Value { return b.cast(v, tensor.Bool) }

// If → if
func legalizeIf(b builder, op *ir.Op) bool {
	arms := armsOf(op)
	if len(arms) != 2 {
		return false
	}
	branch := b.Op("tfl.if", ir.TypesOf(op.Results()), nil, b.truth(op.Operand(0)))
	for _, a := range arms {
		a.addTo(branch, op.Operands()[1:])
	}
	return rewrite.Replace(op, branch.Results()...)
}

// Case(i) → if i = 0 … else if i = 1 … else the last branch
func legalizeCase(b builder, op *ir.Op) bool {
	arms, args := armsOf(op), op.Operands()[1:]
	if len(arms) < 2 {
		return false
	}
	var chain func(b builder, i int) *ir.Op
	chain = func(b builder, i int) *ir.Op {
		branch := b.Op("tfl.if", ir.TypesOf(op.Results()), nil, b.apply("tfl.equal", op.Operand(0), b.index(i)))
		if arms[i].addTo(branch, args); i == len(arms)-2 {
			arms[i+1].addTo(branch, args)
			return branch
		}
		rest := builder{ir.AtEnd(branch.AddRegion().AddBlock())}
		rest.Loc = op.Loc
		rest.Op("tfl.yield", nil, nil, chain(rest, i+1).Results()...)
		return branch
	}
	return rewrite.Replace(op, chain(b, 0).Results()...)
}

// while(…, x, …) that hands x on unchanged → while(…) that reads x from outside
func dropInvariants(_ builder, op *ir.Op) bool {
	test, body := op.Region(0).Entry(), op.Region(1).Entry()
	if test == nil || body == nil || len(test.Args()) != len(op.Operands()) || len(body.Args()) != len(op.Operands()) || len(op.Results()) != len(op.Operands()) {
		return false
	}
	yield, changed := body.Last(), false
	for i, x := range slices.Backward(op.Operands()) {
		if next := yield.Operand(i); next != body.Arg(i) && !sameValue(next, x) || op.Result(i).Type != x.Type && op.Result(i).Used() || len(op.Operands()) == 1 {
			continue
		}
		yield.SetOperands(slices.Concat(yield.Operands()[:i], yield.Operands()[i+1:])...)
		op.SetOperands(slices.Concat(op.Operands()[:i], op.Operands()[i+1:])...)
		for _, v := range []*ir.Value{test.Arg(i), body.Arg(i), op.Result(i)} {
			v.ReplaceUses(x)
		}
		test.RemoveArg(i)
		body.RemoveArg(i)
		op.RemoveResult(i)
		changed = true
	}
	return changed
}
