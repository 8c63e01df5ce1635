package tf

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tf"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// knownShapePatterns use inferred types to take shape arithmetic out of a program.
var knownShapePatterns = patterns(map[string]func(b tf.Builder, op *ir.Op) bool{
	// reshape(x, computed) → reshape(x, [−1, 4, 8]), if only one extent is open
	"Reshape ExpandDims Squeeze": func(b tf.Builder, op *ir.Op) bool {
		result := op.Result(0)
		open := slices.Index(result.Shape(), ir.Dynamic)
		if open < 0 || slices.Contains(result.Shape()[open+1:], ir.Dynamic) || slices.Contains(result.Shape(), 0) ||
			op.Is("tf.Reshape") && op.Operand(1).Const() != nil {
			return false
		}
		return become(b, op, "Reshape", nil, op.Operand(0), b.Ints(result.Shape()...))
	},
	// zeros_like(x) → constant
	"ZerosLike": func(b tf.Builder, op *ir.Op) bool {
		typ := op.Result(0).Tensor()
		if dtype := ir.DTypeOf(typ); typ.Static() && dtype != tensor.Invalid {
			return rewrite.Replace(op, tf.DenseConst(b.Builder, ir.DenseOf(typ, tensor.New(dtype))))
		}
		return false
	},
})
