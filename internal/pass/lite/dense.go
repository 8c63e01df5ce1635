package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

// denseOrBatchedPatterns give stored weights to fully_connected, which packs and quantizes them, and computed matrices to batch_matmul.
var denseOrBatchedPatterns = slices.Concat(
	on(weightedIntoDense, "tfl.batch_matmul"),
	on(transposedDenseIntoMatMul, "tfl.fully_connected"),
	on(transposeIntoMatMul, "tfl.batch_matmul"),
)

// fully_connected(x, transpose(y)) → batch_matmul(x, y), where y is computed and its transpose would cost an op on every run
func transposedDenseIntoMatMul(b builder, op *ir.Op) bool {
	transpose := op.Operand(1).From("tfl.transpose")
	if !slices.Equal(permutation(transpose), []int{1, 0}) || tfl.Activated(op) || !op.Operand(2).IsNone() || !givesFloat32(op) || op.Operand(0).Rank() != 2 || !byRows(op) {
		return false
	}
	y := transpose.Operand(0)
	return !isWeights(y) && beforeReshapes(y).From("tfl.dequantize") == nil && rewrite.Replace(op, b.matMul(op.Operand(0), y, false, op.Result(0).Shape()))
}

// isWeights reports whether v is a constant, perhaps rounded or rearranged.
func isWeights(v *ir.Value) bool {
	for v.Op().Is("tfl.dequantize", "tfl.quantize", "tfl.transpose", "tfl.reshape") {
		v = v.Op().Operand(0)
	}
	return v.IsConstant()
}

// batch_matmul(x, one constant matrix) → fully_connected(x, matrixᵀ)
func weightedIntoDense(b builder, op *ir.Op) bool {
	x, w := op.Operand(0), op.Operand(1)
	if !givesFloat32(op) || w.IsQuantized() || !isWeights(w) || w.Rank() < 2 || w.Rank() > max(x.Rank(), 2) || !allEqual(w.Shape()[:w.Rank()-2], 1) || op.Bool("adj_x") && x.Rank() < 2 {
		return false
	}
	if op.Bool("adj_x") {
		x = b.transpose(x, lastTwoSwapped(x.Rank())...)
	}
	if w = b.reshape(w, w.Shape()[w.Rank()-2:]...); !op.Bool("adj_y") {
		w = b.transpose(w, 1, 0)
	}
	return b.replace(op, "tfl.fully_connected", denseAttrs(true), x, w, b.none())
}
