package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

var indexPatterns = slices.Concat(
	on(dropWholeSlice, "tfl.slice"),
	on(wholeSliceIntoReshape, "tfl.strided_slice"),
	on(unitStridesIntoSlice, "tfl.strided_slice"),
	on(endAsOffset, "tfl.strided_slice"),
	on(dropCountingIndices, "tfl.gather_nd", "tfl.scatter_nd"),
	on(gatherBeforeWidening, "tfl.gather"),
	on(repeatsIntoResize, "tfl.transpose"),
	on(shortenTopK, "tfl.topk_v2"),
	on(equalIntoOneHot, "tfl.equal"),
	on(castIntoOneHot, "tfl.cast"),
	on(dropSoftmaxBeforeArg, "tfl.arg_max", "tfl.arg_min"),
	on(dropTrivialReduction, slices.Concat(reductions, []string{"tfl.cumsum"})...),
)

// keepsAxes reports whether a slice starts at the origin and takes the whole of its first n axes.
func keepsAxes(slice *ir.Op, n int) bool {
	x, sizes := slice.Operand(0), constInts(slice.Operand(2))
	if !filledWith(slice.Operand(1), 0) || len(sizes) != x.Rank() || n < 0 {
		return false
	}
	for axis, size := range sizes[:n] {
		if size != -1 && size != extent(x, axis) {
			return false
		}
	}
	return true
}

// slice(all of x) → x
func dropWholeSlice(_ builder, op *ir.Op) bool {
	return keepsAxes(op, op.Operand(0).Rank()) && rewrite.Forward(op, op.Operand(0))
}

// strided_slice(all of x, forward) → reshape(x)
func wholeSliceIntoReshape(b builder, op *ir.Op) bool {
	x, result := op.Operand(0), op.Result(0)
	return static(x, result) && x.Shape().Len() == result.Shape().Len() && x.Elem() == result.Elem() && sliceEntries(op) != nil && filledWith(op.Operand(3), 1) &&
		rewrite.Replace(op, b.reshape(x, result.Shape()...))
}

func unmasked(op *ir.Op) bool {
	return !op.Bool("offset") && !slices.ContainsFunc(sliceMasks, func(mask string) bool { return op.Int(mask) != 0 })
}

// strided_slice(x) with steps of 1 and bounds inside x → slice(x)
func unitStridesIntoSlice(b builder, op *ir.Op) bool {
	x, entries := op.Operand(0), sliceEntries(op)
	if entries == nil || len(entries) != x.Rank() || !unmasked(op) {
		return false
	}
	sizes := make([]int, len(entries))
	for axis, e := range entries {
		if sizes[axis] = e.end - e.begin; e.stride != 1 || e.begin < 0 || e.end <= e.begin || e.end > extent(x, axis) {
			return false
		}
	}
	return b.replace(op, "tfl.slice", nil, x, op.Operand(1), b.ints(sizes...))
}

// strided_slice(x, begin, begin + n) → strided_slice(x, begin, n) with offset, whose shape TFLite knows in advance.
// The two differ where the range crosses zero, which would leave nothing; so the result must be known to have elements.
func endAsOffset(b builder, op *ir.Op) bool {
	begin, add, result := op.Operand(1), op.Operand(2).From("tfl.add"), op.Result(0)
	if add == nil || tfl.Activated(add) || add.Operand(0) != begin || !unmasked(op) || !filledWith(op.Operand(3), 1) || !static(begin, result) || result.Shape().Len() == 0 {
		return false
	}
	lengths := constInts(add.Operand(1))
	if len(lengths) == 1 {
		lengths = repeat(lengths[0], begin.Shape().Len())
	}
	if len(lengths) == 0 || slices.Min(lengths) < 1 {
		return false
	}
	op.SetOperand(2, b.ints(lengths...))
	op.SetAttr("offset", ir.BoolAttr(true))
	return true
}

// gather_nd or scatter_nd of x at 0, 1, 2 … → x
func dropCountingIndices(_ builder, op *ir.Op) bool {
	x, indices := op.Operand(0), op.Operand(1)
	if op.Is("tfl.scatter_nd") {
		x, indices = indices, x
	}
	rows := extent(x, 0)
	return rows > 0 && indices.Shape().Equal([]int{rows, 1}) && isConst(indices) && slices.Equal(constInts(indices), dims.Range(0, rows)) && rewrite.Forward(op, x)
}

// gather(cast(x)) → cast(gather(x)), where x's elements are the smaller
func gatherBeforeWidening(b builder, op *ir.Op) bool {
	cast, result := sole(op.Operand(0), "tfl.cast"), op.Result(0)
	if cast == nil {
		return false
	}
	x := cast.Operand(0)
	return x.DType().Size() < result.DType().Size() && kernels[op.Name()].types.has(x.DType()) &&
		b.replace(op, "tfl.cast", nil, b.like(op, result.Tensor().WithElem(x.Elem()), x, op.Operand(1)))
}

// repeatedRows returns x, if v is a transpose by perm of x with each row repeated equally often.
func repeatedRows(v *ir.Value, perm ...int) *ir.Value {
	transpose := v.From("tfl.transpose")
	if !slices.Equal(permutation(transpose), perm) {
		return nil
	}
	gather := sole(transpose.Operand(0), "tfl.gather_nd")
	if gather == nil {
		return nil
	}
	x, indices := gather.Operand(0), constInts(gather.Operand(1))
	rows := extent(x, 0)
	if rows < 1 || len(indices) == 0 || len(indices)%rows != 0 || !gather.Operand(1).Shape().Equal([]int{len(indices), 1}) {
		return nil
	}
	for i, index := range indices {
		if index != i/(len(indices)/rows) {
			return nil
		}
	}
	return x
}

// the gathers and transposes by which JAX repeats an image's rows and columns → resize_nearest_neighbor
func repeatsIntoResize(b builder, op *ir.Op) bool {
	result := op.Result(0)
	tall := repeatedRows(result, 1, 2, 0, 3)
	if tall == nil || !static(result) || !givesFloat32(op) {
		return false
	}
	x := repeatedRows(tall, 2, 1, 0, 3)
	// With half-pixel centres, rounding cannot move a whole multiple across the edge between two pixels.
	attrs := ir.Attrs{"align_corners": ir.BoolAttr(false), "half_pixel_centers": ir.BoolAttr(true)}
	return x != nil && b.replace(op, "tfl.resize_nearest_neighbor", attrs, b.transpose(x, 1, 0, 2, 3), b.ints(result.Shape()[1:3]...))
}

// slice(topk_v2(x, k)) → topk_v2(x, fewer), where only the same first entries of each row are used
func shortenTopK(b builder, op *ir.Op) bool {
	var cuts []*ir.Op
	kept := 0
	for _, result := range op.Results() {
		if !result.Used() {
			continue
		}
		cut := result.OnlyUser()
		if !cut.Is("tfl.slice") || result.Rank() < 1 || !keepsAxes(cut, result.Rank()-1) {
			return false
		}
		n := constInts(cut.Operand(2))[result.Rank()-1]
		if n < 1 || kept > 0 && n != kept {
			return false
		}
		cuts, kept = append(cuts, cut), n
	}
	if cuts == nil {
		return false
	}
	op.SetOperand(1, b.constantOp(pseudoConst, tensor.Scalar(int32(kept))))
	for _, result := range op.Results() {
		result.Type = cuts[0].Result(0).Tensor().WithElem(result.Elem())
	}
	for _, cut := range cuts {
		cut.Replace(cut.Operand(0))
	}
	return true
}

// equal(column, [0, 1, 2 …]) → one_hot(column)
func equalIntoOneHot(b builder, op *ir.Op) bool {
	x, classes := op.Operand(0), constInts(op.Operand(1))
	if len(classes) < 2 || op.Operand(1).Rank() != 1 || !slices.Equal(classes, dims.Range(0, len(classes))) ||
		x.Rank() < 2 || extent(x, -1) != 1 || openExtents(x.Shape()) > 1 || !(i32 | i64).has(x.DType()) {
		return false
	}
	indices := b.reshape(x, x.Shape()[:x.Rank()-1]...)
	return b.replace(op, "tfl.one_hot", ir.Attrs{"axis": ir.I32Attr(-1)}, indices, b.index(len(classes)), b.constant(tensor.Scalar(true)), b.constant(tensor.Scalar(false)))
}

// cast(one_hot(on, off)) → one_hot(cast(on), cast(off))
func castIntoOneHot(b builder, op *ir.Op) bool {
	oneHot, dtype := sole(op.Operand(0), "tfl.one_hot"), op.Result(0).DType()
	if oneHot == nil || !isConst(oneHot.Operand(2)) || !isConst(oneHot.Operand(3)) || !kernels[oneHot.Name()].types.has(dtype) {
		return false
	}
	return rewrite.Replace(op, b.like(oneHot, op.Result(0).Type, oneHot.Operand(0), oneHot.Operand(1), b.cast(oneHot.Operand(2), dtype), b.cast(oneHot.Operand(3), dtype)))
}

// arg_max(softmax(x)) → arg_max(x), along the axis of the softmax
func dropSoftmaxBeforeArg(_ builder, op *ir.Op) bool {
	softmax := op.Operand(0).Op()
	axis, ok := constInt(op.Operand(1))
	if !ok || !softmax.Is("tfl.softmax", "tfl.log_softmax") || softmax.Is("tfl.softmax") && softmax.Float("beta") <= 0 ||
		axis != -1 && axis != op.Operand(0).Rank()-1 {
		return false
	}
	op.SetOperand(0, softmax.Operand(0))
	return true
}

// a reduction or running sum of single entries → its operand
func dropTrivialReduction(_ builder, op *ir.Op) bool {
	x := op.Operand(0)
	if op.Is("tfl.cumsum") {
		axis, ok := constInt(op.Operand(1))
		return ok && !op.Bool("exclusive") && extent(x, axis) == 1 && rewrite.Forward(op, x)
	}
	return static(x) && rewrite.Forward(op, x)
}
