package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// Canonical holds the tfl dialect's canonical forms.
var Canonical = slices.Concat(
	on(mergeReshapes, "tfl.reshape"),
	on(transposedIntoDense, "tfl.batch_matmul"),
	on(flattenInsideDense, "tfl.fully_connected"),
	on(dropInvariants, "tfl.while"),
	on(repackUnpacked, "tfl.pack"),
	on(intoReshape, "tfl.pack"),
	on(dropIdleSqueeze, "tfl.squeeze"),
	on(broadcastIntoReshape, "tfl.broadcast_to"),
	on(narrowIndices, "tfl.slice", "tfl.pad", "tfl.padv2"),
	on(updateOfEverything, "tfl.dynamic_update_slice"),
	on(dropIdleTranspose, "tfl.transpose"),
	on(transposeAtLowerRank, "tfl.transpose"),
)

// reshape(reshape(x)) → reshape(x)
func mergeReshapes(_ builder, op *ir.Op) bool {
	inner := op.Operand(0).From("tfl.reshape")
	if inner == nil || inner.Operand(0).Elem() != op.Operand(0).Elem() {
		return false
	}
	op.SetOperand(0, inner.Operand(0))
	return true
}

// pack(unpack(x)) → x, along one axis and in order
func repackUnpacked(_ builder, op *ir.Op) bool {
	unpack, rank := op.Operand(0).From("tfl.unpack"), op.Result(0).Rank()
	return unpack != nil && slices.Equal(unpack.Results(), op.Operands()) && fromFront(unpack.Int("axis"), rank) == fromFront(op.Int("axis"), rank) && rewrite.Forward(op, unpack.Operand(0))
}

// squeeze(x) that keeps the rank → x
func dropIdleSqueeze(_ builder, op *ir.Op) bool {
	return op.Operand(0).Rank() >= 0 && rewrite.Forward(op, op.Operand(0))
}

// transpose(x) by 0, 1, 2 … → x
func dropIdleTranspose(_ builder, op *ir.Op) bool {
	perm := permutation(op)
	return perm != nil && slices.IsSorted(perm) && rewrite.Forward(op, op.Operand(0))
}

// transpose(x) of more axes than the kernel takes → reshapes and smaller transposes
func transposeAtLowerRank(b builder, op *ir.Op) bool {
	x, perm := op.Operand(0), permutation(op)
	return len(perm) > kernels[op.Name()].rank && static(x) && !x.IsQuantized() && rewrite.Replace(op, b.transposeAnyRank(x, perm))
}

// broadcast_to(x) that makes no copies → reshape(x)
func broadcastIntoReshape(b builder, op *ir.Op) bool {
	x, result := op.Operand(0), op.Result(0)
	return static(x, result) && x.Shape().Len() == result.Shape().Len() && b.replace(op, "tfl.reshape", nil, x, b.int32s(op.Operand(1)))
}

// constant int64 bounds → int32, which every delegate and microcontroller takes
func narrowIndices(b builder, op *ir.Op) bool {
	bounds := op.Operands()[1:2]
	if op.Is("tfl.slice") {
		bounds = op.Operands()[1:]
	}
	if slices.ContainsFunc(bounds, func(v *ir.Value) bool { return !isConst(v) || v.DType() != tensor.Int64 }) {
		return false
	}
	for i, v := range bounds {
		op.SetOperand(1+i, b.int32s(v))
	}
	return true
}

// dynamic_update_slice(x, update as large as x) → update
func updateOfEverything(_ builder, op *ir.Op) bool {
	return static(op.Operand(1)) && op.Operand(0).Type == op.Operand(1).Type && rewrite.Forward(op, op.Operand(1))
}
