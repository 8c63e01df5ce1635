package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var shapePatterns = slices.Concat(
	on(dropIdleSqueeze, "tfl.squeeze"),
	on(squeezeBeforeTranspose, "tfl.squeeze"),
	on(intoReshape, "tfl.squeeze", "tfl.expand_dims", "tfl.transpose", "tfl.pack", "tfl.unpack"),
	on(mergeTransposes, "tfl.transpose"),
	on(mergeTransposesAcrossReshape, "tfl.transpose"),
	on(dropOpenReshape, "tfl.reshape"),
	on(keepReducedAxes, "tfl.reshape"),
	on(broadcastAtLowerRank, "tfl.reshape"),
	on(rejoinUnpacked, "tfl.concatenation"),
	on(dropStretch, binaries...),
	on(dropLeadingOnes, "tfl.reshape"),
	on(reshapeAfterBinary, binaries...),
)

// reshape(x) → x, if the types are the same and have one open extent, which the others then decide
func dropOpenReshape(_ builder, op *ir.Op) bool {
	x := op.Operand(0)
	open := slices.Index(x.Shape(), ir.Dynamic)
	return open >= 0 && x.Type == op.Result(0).Type && !slices.Contains(x.Shape()[open+1:], ir.Dynamic) && !slices.Contains(x.Shape(), 0) &&
		rewrite.Replace(op, x)
}

// keepsOrder reports whether a transpose moves only axes of extent 1.
func keepsOrder(op *ir.Op) bool {
	x, perm := op.Operand(0), permutation(op)
	return perm != nil && x.Rank() >= 0 && dims.KeepsOrder(x.Shape(), perm)
}

// an op that leaves the elements in order → reshape
func intoReshape(b builder, op *ir.Op) bool {
	if len(op.Results()) != 1 || op.Is("tfl.pack") && len(op.Operands()) != 1 || op.Is("tfl.transpose") && !keepsOrder(op) {
		return false
	}
	x, result := op.Operand(0), op.Result(0)
	open := openExtents(result.Shape())
	if t, _ := x.Quant(); result.Rank() < 0 || open > 1 || open > 0 && (op.Is("tfl.expand_dims") || slices.Contains(result.Shape(), 0)) || x.Elem() != result.Elem() || len(t.Scales()) > 1 {
		return false
	}
	return rewrite.Replace(op, b.reshape(x, result.Shape()...))
}

// transpose(transpose(x)) → transpose(x), or x
func mergeTransposes(b builder, op *ir.Op) bool {
	outer, inner := permutation(op), op.Operand(0).From(op.Name())
	first := permutation(inner)
	return dropIdleTranspose(b, op) || outer != nil && len(first) == len(outer) && b.replace(op, op.Name(), nil, inner.Operand(0), b.ints(dims.Pick(first, outer)...))
}

// splitAxes returns, for each axis of from, the run of axes of to into which a reshape splits it; nil if it does anything else.
func splitAxes(from, to tensor.Shape) [][]int {
	runs, next := make([][]int, len(from)), 0
	for axis, n := range from {
		for size := 1; next < len(to) && size*to[next] <= n; next++ {
			size, runs[axis] = size*to[next], append(runs[axis], next)
		}
		if tensor.Shape(dims.Pick(to, runs[axis])).Len() != n {
			return nil
		}
	}
	if next < len(to) {
		return nil
	}
	return runs
}

// transpose(reshape(transpose(x))) → transpose(reshape(x)), where the reshape only splits axes
func mergeTransposesAcrossReshape(b builder, op *ir.Op) bool {
	reshape, outer := sole(op.Operand(0), "tfl.reshape"), permutation(op)
	if reshape == nil || outer == nil {
		return false
	}
	inner := sole(reshape.Operand(0), "tfl.transpose")
	first, split := permutation(inner), op.Operand(0)
	if first == nil || !static(inner.Operand(0), inner.Result(0), split) || split.IsQuantized() {
		return false
	}
	runs := splitAxes(inner.Result(0).Shape(), split.Shape())
	if runs == nil {
		return false
	}
	var order []int
	for _, axis := range dims.Inverse(first) {
		order = append(order, runs[axis]...)
	}
	return rewrite.Replace(op, b.transpose(b.reshape(inner.Operand(0), dims.Pick(split.Shape(), order)...), dims.Pick(dims.Inverse(order), outer)...))
}

// squeeze(transpose(x)) → transpose(reshape(x)), where every axis of extent 1 goes
func squeezeBeforeTranspose(b builder, op *ir.Op) bool {
	transpose, result := sole(op.Operand(0), "tfl.transpose"), op.Result(0)
	perm := permutation(transpose)
	if perm == nil || !static(transpose.Operand(0), result) || slices.Contains(result.Shape(), 1) || result.IsQuantized() {
		return false
	}
	shape, perm := squeezedTranspose(transpose.Operand(0).Shape(), perm)
	return rewrite.Replace(op, b.transpose(b.reshape(transpose.Operand(0), shape...), perm...))
}

// squeezedTranspose returns the shape and permutation of a transpose without its axes of extent 1.
func squeezedTranspose(shape, perm []int) (kept, renumbered []int) {
	for _, axis := range perm {
		if shape[axis] != 1 {
			renumbered = append(renumbered, len(dims.WithoutOnes(shape[:axis])))
		}
	}
	return dims.WithoutOnes(shape), renumbered
}

// reshape(reduction(x)) → reduction(x) that keeps its axes, where the reshape puts them back
func keepReducedAxes(_ builder, op *ir.Op) bool {
	reduction := sole(op.Operand(0), reductions...)
	if reduction == nil || reduction.Bool("keep_dims") || constInts(reduction.Operand(1)) == nil {
		return false
	}
	shape := slices.Clone(reduction.Operand(0).Shape())
	for _, axis := range constInts(reduction.Operand(1)) {
		if axis < -len(shape) || axis >= len(shape) {
			return false
		}
		shape[fromFront(axis, len(shape))] = 1
	}
	if openExtents(shape) > 1 || op.Result(0).Rank() < 0 || !op.Result(0).Shape().Equal(shape) {
		return false
	}
	reduction.SetAttr("keep_dims", ir.BoolAttr(true))
	return absorb(op, reduction)
}

// reshape(broadcast_to(reshape(x))) → the same without the axes that have extent 1 throughout
func broadcastAtLowerRank(b builder, op *ir.Op) bool {
	stretch := sole(op.Operand(0), "tfl.broadcast_to")
	if stretch == nil {
		return false
	}
	from, to := stretch.Operand(0), stretch.Result(0)
	if sole(from, "tfl.reshape") == nil || !static(from, to) || from.Rank() != to.Rank() || !slices.Contains(to.Shape(), 1) {
		return false
	}
	kept := slices.DeleteFunc(dims.Range(0, to.Rank()), func(axis int) bool { return extent(to, axis) == 1 })
	x, shape := b.before(from.Op()).reshape(from, dims.Pick(from.Shape(), kept)...), dims.Pick(to.Shape(), kept)
	op.SetOperand(0, b.like(stretch, to.Tensor().WithShape(shape...), x, b.longs(shape...)))
	return true
}

// concatenation(unpack(x)) → reshape(x), where the parts are joined in order along the axis that followed the unpacked one
func rejoinUnpacked(b builder, op *ir.Op) bool {
	unpack, result := op.Operand(0).From("tfl.unpack"), op.Result(0)
	if unpack == nil || !slices.Equal(unpack.Results(), op.Operands()) || !static(result) || tfl.Activated(op) ||
		unpack.Operand(0).Elem() != result.Elem() || fromFront(unpack.Int("axis"), result.Rank()+1) != fromFront(op.Int("axis"), result.Rank()) {
		return false
	}
	return b.replace(op, "tfl.reshape", nil, unpack.Operand(0), b.constantOp(pseudoConst, tensor.FromInts(tensor.Int32, result.Shape()...)))
}

// op(tile(x), y) or op(broadcast_to(x), y) → op(x, y), where op's own broadcasting does the same
func dropStretch(_ builder, op *ir.Op) bool {
	result := op.Result(0)
	for side, v := range op.Operands() {
		if !v.Op().Is("tfl.tile", "tfl.broadcast_to") {
			continue
		}
		x, other := v.Op().Operand(0), op.Operand(1-side)
		sameRank := v.Op().Is("tfl.broadcast_to") || x.Rank() == v.Rank()
		if static(v, other, result) && sameRank && within(x, v) && broadcasts(op, result.Rank()) && broadcastType(x, other).Shape().Equal(result.Shape()) {
			op.SetOperand(side, x)
			return true
		}
	}
	return false
}

// op(reshape(x), y) → op(x, y), where the reshape adds leading ones and every user would broadcast them anyway
func dropLeadingOnes(_ builder, op *ir.Op) bool {
	x, v := op.Operand(0), op.Result(0)
	if !static(x, v) || x.Rank() >= v.Rank() || !trimOnes(x.Shape()).Equal(trimOnes(v.Shape())) || x.Elem() != v.Elem() {
		return false
	}
	for _, use := range v.Uses() {
		if !use.Op.Is(binaries...) {
			return false
		}
		if other := use.Op.Operand(1 - use.Index); other == v || other.Rank() < v.Rank() || !broadcasts(use.Op, other.Rank()) {
			return false
		}
	}
	return rewrite.Replace(op, x)
}

// op(reshape(x), reshape(y)) → reshape(op(x, y)), where x and y have one type
func reshapeAfterBinary(b builder, op *ir.Op) bool {
	left, right := sole(op.Operand(0), "tfl.reshape"), sole(op.Operand(1), "tfl.reshape")
	if left == nil || right == nil {
		return false
	}
	x, y, result := left.Operand(0), right.Operand(0), op.Result(0)
	if x.Type != y.Type || op.Operand(0).Type != op.Operand(1).Type || !static(x, op.Operand(0)) || !broadcasts(op, x.Rank()) {
		return false
	}
	return rewrite.Replace(op, b.like(left, result.Type, b.like(op, x.Tensor().WithElem(result.Elem()), x, y), left.Operand(1)))
}
