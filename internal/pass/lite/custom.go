package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// wrapCustomOps is op → custom_tf{op}, which hides an op from rewrites, for each unknown tf op and each one named.
func wrapCustomOps(fn *ir.Op, names []string) {
	fn.Walk(func(op *ir.Op) {
		unknown := op.Def.Dialect() == "tf" && !op.Def.Registered() && op.Parent() == fn
		if !unknown && !slices.Contains(names, op.Name()) || op.Parent().Is("tfl.custom_tf") {
			return
		}
		wrapper := ir.Before(op).Insert(ir.NewOp("tfl.custom_tf", op.Loc, op.Operands(), ir.TypesOf(op.Results()), op.Attrs))
		for i, result := range op.Results() {
			result.ReplaceUses(wrapper.Result(i))
		}
		body := wrapper.AddRegion().AddBlock(ir.TypesOf(op.Operands())...)
		body.Append(op)
		op.SetOperands(body.Args()...)
		ir.After(op).Op("tfl.yield", nil, nil, op.Results()...)
	})
}

// custom_tf{FakeQuant} → FakeQuant
func unwrapFakeQuant(b builder, op *ir.Op) bool {
	body := op.Body()
	if body == nil || !body.First().Is(fakeQuantOps...) || body.First().Next() != body.Last() || !slices.Equal(body.First().Operands(), body.Args()) {
		return false
	}
	op.Replace(b.like(body.First(), op.Result(0).Type, op.Operands()...))
	return true
}
