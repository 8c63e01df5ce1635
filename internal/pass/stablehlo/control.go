package stablehlo

import (
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/pass/lite"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// legalize rebuilds StableHLO from TFLite's builtins. An op that has no such form stays, for tfl-runtime-verify to report.
func legalize(module *ir.Op) error {
	err := prepareForLite(module)
	if err == nil {
		err = fold.InferShapes(module, allRules()...)
	}
	if err == nil { // weights may have come through casts, or as a loop's operands
		err = rewrite.Apply(module, fold.Patterns(fold.Rules...), lite.Canonical)
	}
	if err != nil {
		return err
	}
	return lite.Raise(module, lowerhlo.Rules)
}

// prepareForLite inlines calls and composites, and turns StableHLO's loops and branches into TFLite's.
func prepareForLite(module *ir.Op) error {
	if err := InlineAll(module); err != nil {
		return err
	}
	return rewrite.Apply(module, []rewrite.Pattern{
		{Root: "stablehlo.while", Rewrite: func(b *ir.Builder, op *ir.Op) bool { return relabel(b, op, "tfl.while") }},
		{Root: "stablehlo.if", Rewrite: func(b *ir.Builder, op *ir.Op) bool { return relabel(b, op, "tfl.if") }},
		{Root: "stablehlo.case", Rewrite: splitCase},
		{Root: "stablehlo.select", Rewrite: restoreErfc},
		{Root: "stablehlo.get_tuple_element", Rewrite: forwardTupleElement},
	})
}

// stablehlo.while or if → tfl.while or if, with the same regions
func relabel(b *ir.Builder, op *ir.Op, name string) bool {
	fresh := b.Op(name, ir.TypesOf(op.Results()), nil, op.Operands()...)
	for _, region := range op.Regions() {
		tfl.Adopt(fresh, region)
	}
	return rewrite.Replace(op, fresh.Results()...)
}

// case(i, a, b, …) → if(i == 0, a, if(i == 1, b, …)), or the one branch that a constant i selects
func splitCase(b *ir.Builder, op *ir.Op) bool {
	index, branches, types := op.Operand(0), op.Regions(), ir.TypesOf(op.Results())
	if known := index.Const(); known != nil {
		branches = branches[min(uint64(known.Int(0)), uint64(len(branches)-1)):][:1]
	}
	var choose func(b *ir.Builder, n int) []*ir.Value
	choose = func(b *ir.Builder, n int) []*ir.Value {
		if body := branches[n].Entry(); n == len(branches)-1 {
			for body.First() != body.Last() {
				b.Insert(body.First())
			}
			return body.Last().Operands()
		}
		equal := ir.Attrs{"comparison_direction": hlo.Enum("comparison_direction", "EQ")}
		number := b.Constant(hlo.Constant, ir.Dense(tensor.FromInts(index.DType(), n).Reshape()))
		test := b.Op("stablehlo.if", types, nil, b.Value("stablehlo.compare", ir.Tensor(ir.I1), equal, index, number))
		test.AddRegion().Take(branches[n])
		otherwise := ir.AtEnd(test.AddRegion().AddBlock())
		otherwise.Loc, otherwise.Created = b.Loc, b.Created
		otherwise.Op(hlo.Return, nil, nil, choose(otherwise, n+1)...)
		return test.Results()
	}
	return rewrite.Replace(op, choose(b, 0)...)
}

// get_tuple_element(tuple(…)) → the element
func forwardTupleElement(_ *ir.Builder, op *ir.Op) bool {
	tuple := op.Operand(0).From("stablehlo.tuple")
	return tuple != nil && op.Int("index") < len(tuple.Operands()) && rewrite.Replace(op, tuple.Operand(op.Int("index")))
}
