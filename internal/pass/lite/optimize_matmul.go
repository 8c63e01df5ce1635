package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
)

var matMulPatterns = slices.Concat(
	on(storedWeightsIntoDense, "tfl.batch_matmul"),
	on(transposeIntoMatMul, "tfl.batch_matmul"),
	on(dropLeadingOnesBeforeMatMul, "tfl.batch_matmul"),
	on(constantOnTheRight, "tfl.batch_matmul", "tfl.fully_connected"),
	on(dropReshapeBeforeDense, "tfl.fully_connected"),
	on(denseOfOneInput, "tfl.fully_connected"),
	on(reshapeIntoRows, "tfl.reshape"),
	on(keepRankBeforeReshape, "tfl.reshape"),
	on(transposeOfMatMul, "tfl.transpose"),
	on(dropInnerMask, selects...),
)

var adjoints = [2]string{"adj_x", "adj_y"}

// transposedMatrix returns w if a batch_matmul is x × wᵀ for a single matrix w, and otherwise nil.
func transposedMatrix(op *ir.Op) *ir.Value {
	if transpose := op.Operand(1).From("tfl.transpose"); slices.Equal(permutation(transpose), []int{1, 0}) && !op.Bool("adj_x") && !op.Bool("adj_y") {
		return transpose.Operand(0)
	}
	return nil
}

// batch_matmul(x, transpose(w)) → fully_connected(x, w)
func transposedIntoDense(b builder, op *ir.Op) bool {
	w := transposedMatrix(op)
	if w == nil || !givesFloat32(op) {
		return false
	}
	attrs := denseAttrs(true)
	attrs["asymmetric_quantize_inputs"] = op.Attr("asymmetric_quantize_inputs")
	return b.replace(op, "tfl.fully_connected", attrs, op.Operand(0), w, b.none())
}

// batch_matmul(x, transpose(constant)) → fully_connected(x, constant)
func storedWeightsIntoDense(b builder, op *ir.Op) bool {
	return isWeights(op.Operand(1)) && transposedIntoDense(b, op)
}

// rotation returns the rows and columns of a transpose's operand, if it merely transposes that as a matrix.
func rotation(transpose *ir.Op) (rows, columns int, ok bool) {
	perm := permutation(transpose)
	if perm == nil || !static(transpose.Operand(0)) {
		return 0, 0, false
	}
	shape := transpose.Operand(0).Shape()
	perm = slices.DeleteFunc(perm, func(axis int) bool { return shape[axis] == 1 })
	if len(perm) < 2 {
		return 0, 0, false
	}
	cut := slices.Index(perm, slices.Min(perm))
	return shape[:perm[0]].Len(), shape[perm[0]:].Len(), cut > 0 && slices.IsSorted(slices.Concat(perm[cut:], perm[:cut]))
}

// batch_matmul(transpose(x), y) → batch_matmul(x, y) with adj_x, and likewise for y
func transposeIntoMatMul(b builder, op *ir.Op) bool {
	for side, v := range op.Operands() {
		source := v
		if transpose := v.From("tfl.transpose"); v.Rank() >= 2 && slices.Equal(permutation(transpose), lastTwoSwapped(v.Rank())) {
			source = transpose.Operand(0)
		} else if reshape := v.From("tfl.reshape"); reshape != nil {
			transpose = reshape.Operand(0).From("tfl.transpose")
			if rows, columns, ok := rotation(transpose); ok && v.Shape().Equal([]int{columns, rows}) && !v.IsQuantized() {
				source = b.reshape(transpose.Operand(0), rows, columns)
			}
		}
		// What fully_connected can do is left for it.
		if source != v && (side == 0 || transposedMatrix(op) == nil) {
			op.SetOperand(side, source)
			op.SetAttr(adjoints[side], ir.BoolAttr(!op.Bool(adjoints[side])))
			return true
		}
	}
	return false
}

// swapped returns the transpose of a product of two matrices, as the product in the other order.
func (b builder) swapped(op *ir.Op) *ir.Value {
	result := op.Result(0)
	operands := slices.Concat([]*ir.Value{op.Operand(1), op.Operand(0)}, op.Operands()[2:])
	product := b.like(op, permutedType(result, lastTwoSwapped(result.Rank())), operands...)
	if op.Is("tfl.batch_matmul") {
		product.Op().SetAttr("adj_x", ir.BoolAttr(!op.Bool("adj_y")))
		product.Op().SetAttr("adj_y", ir.BoolAttr(!op.Bool("adj_x")))
	}
	return product
}

// constant × x → transpose(xᵀ × constantᵀ), since kernels pack and quantize only their right operand
func constantOnTheRight(b builder, op *ir.Op) bool {
	left, right := op.Operand(0), op.Operand(1)
	if !isConst(left) || isWeights(right) || !givesFloat32(op) || left.Rank() != 2 || right.Rank() != 2 || op.Result(0).Rank() != 2 {
		return false
	}
	if op.Is("tfl.fully_connected") && (tfl.Activated(op) || !op.Operand(2).IsNone() || op.Bool("keep_num_dims") || extent(left, 1) != extent(right, 1)) {
		return false
	}
	return rewrite.Replace(op, b.transpose(b.swapped(op), 1, 0))
}

// transpose(x × y) → yᵀ × xᵀ, also across a reshape
func transposeOfMatMul(b builder, op *ir.Op) bool {
	v := op.Operand(0)
	if reshape := sole(v, "tfl.reshape"); reshape != nil {
		v = reshape.Operand(0)
	}
	product := sole(v, "tfl.batch_matmul")
	if product == nil || !givesFloat32(product) || isWeights(product.Operand(1)) || v.Rank() < 2 {
		return false
	}
	if v == op.Operand(0) && slices.Equal(permutation(op), lastTwoSwapped(v.Rank())) {
		return rewrite.Replace(op, b.swapped(product))
	}
	rows, columns, ok := rotation(op)
	return ok && v.Shape().Equal([]int{rows, columns}) && static(op.Result(0)) && rewrite.Replace(op, b.reshape(b.swapped(product), op.Result(0).Shape()...))
}

// byRows reports whether op multiplies each row of its first operand by one and the same matrix.
func byRows(op *ir.Op) bool {
	x, w := op.Operand(0), op.Operand(1)
	if op.Is("tfl.fully_connected") {
		return len(op.Results()) == 1 && extent(x, -1) > 0 && extent(x, -1) == extent(w, -1)
	}
	return !op.Bool("adj_x") && w.Rank() >= 2 && allEqual(w.Shape()[:w.Rank()-2], 1)
}

// reshape(reshape(x) × w) → reshape(x) × w, where the outer reshape only regroups rows
func reshapeIntoRows(b builder, op *ir.Op) bool {
	product, result := sole(op.Operand(0), "tfl.batch_matmul", "tfl.fully_connected"), op.Result(0)
	if product == nil || !byRows(product) {
		return false
	}
	x := product.Operand(0)
	if sole(x, "tfl.reshape") == nil || !static(x, result) || extent(result, -1) != extent(product.Result(0), -1) {
		return false
	}
	shape := withEntry(result.Shape(), -1, extent(x, -1))
	if product.Is("tfl.batch_matmul") {
		return result.Rank() >= product.Operand(1).Rank() && result.Rank() <= kernels[product.Name()].rank &&
			rewrite.Replace(op, b.like(product, result.Type, b.reshape(x, shape...), product.Operand(1)))
	}
	dense := b.like(product, result.Type, b.reshapeOp(x, shape...), product.Operand(1), product.Operand(2))
	dense.Op().SetAttr("keep_num_dims", ir.BoolAttr(true))
	return rewrite.Replace(op, dense)
}

// dropsLeadingOnes returns what a reshape reads, if v is its result, is a matrix, and lacks only leading axes of extent 1.
func dropsLeadingOnes(v *ir.Value) *ir.Value {
	reshape := v.From("tfl.reshape")
	if reshape == nil || v.Rank() != 2 {
		return nil
	}
	if x := reshape.Operand(0); static(x, v) && x.Rank() > 2 && x.Shape()[x.Rank()-2:].Equal(v.Shape()) {
		return x
	}
	return nil
}

// reshape(batch_matmul(reshape(x), w)) → reshape(batch_matmul(x, w)), where the inner reshape drops leading ones
func dropLeadingOnesBeforeMatMul(_ builder, op *ir.Op) bool {
	x, result := dropsLeadingOnes(op.Operand(0)), op.Result(0)
	if x == nil || x.Rank() > kernels[op.Name()].rank || result.Rank() != 2 || !result.OnlyUser().Is("tfl.reshape") {
		return false
	}
	op.SetOperand(0, x)
	result.Type = result.Tensor().WithShape(append(repeat(1, x.Rank()-2), result.Shape()...)...)
	return true
}

// fully_connected(reshape(x)) → fully_connected(x) that flattens x itself, where the reshape drops leading ones
func flattenInsideDense(_ builder, op *ir.Op) bool {
	x := dropsLeadingOnes(op.Operand(0))
	if x == nil || !op.Bool("keep_num_dims") {
		return false
	}
	op.SetOperand(0, x)
	op.SetAttr("keep_num_dims", ir.BoolAttr(false))
	return true
}

// fully_connected(reshape(x)) → fully_connected(x), where the op flattens its input and the rows stay as they are
func dropReshapeBeforeDense(_ builder, op *ir.Op) bool {
	reshape := op.Operand(0).From("tfl.reshape")
	if reshape == nil || op.Bool("keep_num_dims") || extent(op.Operand(0), -1) < 0 || extent(op.Operand(0), -1) != extent(reshape.Operand(0), -1) {
		return false
	}
	op.SetOperand(0, reshape.Operand(0))
	return true
}

// reshape(fully_connected(x)) → reshape(fully_connected(x) that keeps x's rank), which often needs no reshape
func keepRankBeforeReshape(_ builder, op *ir.Op) bool {
	dense := sole(op.Operand(0), "tfl.fully_connected")
	if dense == nil || dense.Bool("keep_num_dims") || !byRows(dense) || dense.Operand(0).Rank() <= 2 {
		return false
	}
	dense.SetAttr("keep_num_dims", ir.BoolAttr(true))
	dense.Result(0).Type = dense.Result(0).Tensor().WithShape(withEntry(dense.Operand(0).Shape(), -1, extent(dense.Result(0), -1))...)
	return true
}

// fully_connected(x, w) with one input and no bias → x × w
func denseOfOneInput(b builder, op *ir.Op) bool {
	x, w := op.Operand(0), op.Operand(1)
	if !isConst(w) || extent(w, -1) != 1 || !byRows(op) || !op.Operand(2).IsNone() || !givesFloat32(op) || x.Rank() > 4 || x.Rank() != op.Result(0).Rank() {
		return false
	}
	return b.replace(op, "tfl.mul", carry(tfl.Activation)(op), x, b.constant(w.Const().Reshape(w.Shape().Len())))
}

// mask ? fully_connected(mask ? x : y) : z → mask ? fully_connected(x) : z, where the mask picks whole rows
func dropInnerMask(_ builder, op *ir.Op) bool {
	mask := op.Operand(0)
	for side := 1; side <= 2; side++ {
		dense := sole(op.Operand(side), "tfl.fully_connected")
		if dense == nil || extent(mask, -1) != 1 || !dense.Bool("keep_num_dims") {
			continue
		}
		if inner := dense.Operand(0).From(op.Name()); inner != nil && inner.Operand(0) == mask && inner.Operand(side).Type == inner.Result(0).Type {
			dense.SetOperand(0, inner.Operand(side))
			return true
		}
	}
	return false
}
