package generic

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/std"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// Canonical simplifies the ops of MLIR's own dialects.
var Canonical = []rewrite.Pattern{{Root: std.Cast, Rewrite: dropCast}, {Root: "tensor.cast", Rewrite: dropCast}}

// dropCast is cast(x) → x if the types stay, and cast(cast(x)) → x if they come back.
func dropCast(_ *ir.Builder, op *ir.Op) bool {
	inputs, want := op.Operands(), ir.TypesOf(op.Results())
	if len(inputs) > 0 && !slices.Equal(ir.TypesOf(inputs), want) {
		if inner := inputs[0].From(op.Name()); inner != nil && slices.Equal(inner.Results(), inputs) {
			inputs = inner.Operands()
		}
	}
	return slices.Equal(ir.TypesOf(inputs), want) && rewrite.Replace(op, inputs...)
}
