package stablehlo

import (
	"errors"
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Each function here checks an op's ranked operands, and returns the shape of its first result.

func sameShape(op *ir.Op) tensor.Shape { return commonShape(op.Operands()) }

func commonShape(values []*ir.Value) tensor.Shape {
	shape := values[0].Shape()
	for _, v := range values[1:] {
		if !fits(v, shape) {
			fail.Unless(false, "requires operands of one shape, not %v and %v", shape, v.Shape())
		}
	}
	return shape
}

// selectShape is also clamp's: the middle operand has the result's shape, and the first may be a scalar.
func selectShape(op *ir.Op) tensor.Shape {
	shape := op.Operand(1).Shape()
	for i, v := range op.Operands() {
		mayBeScalar := i == 0 || op.Is("stablehlo.clamp")
		fail.Unless(fits(v, shape) || mayBeScalar && v.Rank() == 0, "requires operands of one shape, not %v and %v", shape, v.Shape())
	}
	return shape
}

func constantShape(op *ir.Op) tensor.Shape {
	if value, ok := ir.TypeOfAttr(op.Attr("value")).(ir.TensorType); ok {
		return value.Shape()
	}
	panic(fail.Failure{Err: errors.New("requires a tensor as its value")})
}

// perAxis returns a list with n entries. If op has none, they are all neutral.
func perAxis(op *ir.Op, name string, n, neutral int) []int {
	list := op.Ints(name)
	if len(list) == 0 && (n == 0 || op.Def.Attr(name) == nil || op.Def.Attr(name).Optional) {
		return slices.Repeat([]int{neutral}, n)
	}
	fail.Unless(len(list) == n, "%s has %d entries, not %d", name, len(list), n)
	return list
}

func broadcastShape(op *ir.Op) tensor.Shape {
	return append(op.Ints("broadcast_sizes"), op.Operand(0).Shape()...)
}

func transposeShape(op *ir.Op) tensor.Shape {
	shape := op.Operand(0).Shape()
	perm := perAxis(op, "permutation", len(shape), 0)
	requireAxes("permutation", perm, len(shape))
	return dims.Pick(shape, perm)
}

func reverseShape(op *ir.Op) tensor.Shape {
	requireAxes("dimensions", op.Ints("dimensions"), op.Operand(0).Rank())
	return op.Operand(0).Shape()
}

func concatenateShape(op *ir.Op) tensor.Shape {
	fail.Unless(len(op.Operands()) > 0, "has no operands")
	checkDimension(op)
	axis, shape, total := op.Int("dimension"), slices.Clone(op.Operand(0).Shape()), 0
	shape[axis] = ir.Dynamic
	for _, v := range op.Operands() {
		fail.Unless(fits(v, shape), "cannot concatenate shapes %v and %v along axis %d", op.Operand(0).Shape(), v.Shape(), axis)
		if extent := v.Shape()[axis]; extent < 0 || total < 0 {
			total = ir.Dynamic
		} else {
			total += extent
		}
	}
	shape[axis] = total
	return shape
}

func sliceShape(op *ir.Op) tensor.Shape {
	shape := slices.Clone(op.Operand(0).Shape())
	starts, limits, steps := perAxis(op, "start_indices", len(shape), 0), perAxis(op, "limit_indices", len(shape), 0), perAxis(op, "strides", len(shape), 1)
	for axis, extent := range shape {
		start, limit, step := starts[axis], limits[axis], steps[axis]
		fail.Unless(0 <= start && start <= limit && (extent < 0 || limit <= extent) && step > 0, "range %d:%d:%d does not suit an axis of %d", start, limit, step, extent)
		shape[axis] = (limit - start + step - 1) / step
	}
	return shape
}

func requireBlock(sizes, shape tensor.Shape) {
	inside := func(size, extent int) bool { return size <= extent || extent < 0 }
	fail.Unless(slices.EqualFunc(sizes, shape, inside), "a block of shape %v does not fit in %v", sizes, shape)
}

func requireCorner(starts []*ir.Value, rank int) {
	fail.Unless(len(starts) == rank, "has %d start indices for rank %d", len(starts), rank)
	for _, start := range starts {
		fail.Unless(start.Rank() == 0 && start.DType().IsInteger() && sameElement(start, starts[0]), "requires scalar start indices of one integer type")
	}
}

func dynamicSliceShape(op *ir.Op) tensor.Shape {
	requireBlock(op.Ints("slice_sizes"), op.Operand(0).Shape())
	requireCorner(op.Operands()[1:], op.Operand(0).Rank())
	return op.Ints("slice_sizes")
}

func dynamicUpdateShape(op *ir.Op) tensor.Shape {
	requireBlock(op.Operand(1).Shape(), op.Operand(0).Shape())
	requireCorner(op.Operands()[2:], op.Operand(0).Rank())
	return op.Operand(0).Shape()
}

func padShape(op *ir.Op) tensor.Shape {
	fail.Unless(op.Operand(1).Rank() == 0, "requires a scalar padding value")
	shape := slices.Clone(op.Operand(0).Shape())
	low, high, interior := perAxis(op, "edge_padding_low", len(shape), 0), perAxis(op, "edge_padding_high", len(shape), 0), perAxis(op, "interior_padding", len(shape), 0)
	for axis, extent := range shape {
		if extent >= 0 {
			shape[axis] = low[axis] + dims.Spread(extent, interior[axis]+1) + high[axis]
			fail.Unless(interior[axis] >= 0 && shape[axis] >= 0, "has too negative a padding along axis %d", axis)
		}
	}
	return shape
}

// batchShape checks the dimension numbers of a gather or scatter, and returns the shape of the indices without their vector axis.
func batchShape(x Indexing, operand, indices *ir.Value) tensor.Shape {
	fail.Unless(indices.DType().IsInteger() && 0 <= x.VectorAxis && x.VectorAxis <= indices.Rank(), "requires integer indices with an axis %d", x.VectorAxis)
	extents := append(slices.Clone(indices.Shape()), 1)
	fail.Unless(ir.ExtentsAgree(extents[x.VectorAxis], len(x.Map)), "has index vectors of %d entries for %d axes", extents[x.VectorAxis], len(x.Map))
	requireAxes("the indexed and batching axes", slices.Concat(x.Map, x.OperandBatch), operand.Rank())
	requireAxes("the collapsed and batching axes", slices.Concat(x.Collapsed, x.OperandBatch), operand.Rank())
	requireAxes("the batching and vector axes of the indices", append(slices.Clone(x.IndexBatch), x.VectorAxis), max(indices.Rank(), x.VectorAxis+1))
	fail.Unless(ir.ShapesAgree(dims.Pick(operand.Shape(), x.OperandBatch), dims.Pick(extents, x.IndexBatch)), "has batching axes that differ in extent")
	fail.Unless(len(x.Window)+len(x.Collapsed)+len(x.OperandBatch) == operand.Rank(), "has dimension numbers that do not cover rank %d", operand.Rank())
	batch := dims.Pick(extents, dims.Others(indices.Rank(), []int{x.VectorAxis}))
	requireAxes("the window axes", x.Window, len(batch)+len(x.Window))
	return batch
}

func gatherShape(op *ir.Op) tensor.Shape {
	x, operand := IndexingOf(op), op.Operand(0)
	batch, sizes := batchShape(x, operand, op.Operand(1)), perAxis(op, "slice_sizes", operand.Rank(), ir.Dynamic)
	requireBlock(sizes, operand.Shape())
	fail.Unless(slices.Max(append(dims.Pick(sizes, slices.Concat(x.Collapsed, x.OperandBatch)), 1)) == 1, "cannot collapse an axis whose slice size is above 1")
	window := dims.Pick(sizes, dims.Others(len(sizes), x.Collapsed, x.OperandBatch))
	return dims.Pick(append(batch, window...), dims.Inverse(append(dims.Others(len(batch)+len(window), x.Window), x.Window...)))
}

func scatterShape(op *ir.Op) tensor.Shape {
	x, n := IndexingOf(op), len(op.Results())
	shape, updates := commonShape(op.Operands()[:n]), commonShape(op.Operands()[n+1:])
	batch := batchShape(x, op.Operand(0), op.Operand(n))
	matches := len(updates) == len(batch)+len(x.Window) && ir.ShapesAgree(dims.Pick(updates, dims.Others(len(updates), x.Window)), batch)
	fail.Unless(matches, "updates of shape %v do not suit indices of shape %v", updates, op.Operand(n).Shape())
	requireBlock(dims.Pick(updates, x.Window), dims.Pick(shape, dims.Others(len(shape), x.Collapsed, x.OperandBatch)))
	return shape
}

func dotShape(op *ir.Op) tensor.Shape {
	x, w, d := op.Operand(0).Shape(), op.Operand(1).Shape(), DotOf(op)
	if op.Is("stablehlo.dot") {
		d = Dot{LHSContract: []int{len(x) - 1}, RHSContract: []int{0}}
	}
	left, right := slices.Concat(d.LHSBatch, d.LHSContract), slices.Concat(d.RHSBatch, d.RHSContract)
	requireAxes("the left dimension numbers", left, len(x))
	requireAxes("the right dimension numbers", right, len(w))
	fail.Unless(len(d.LHSBatch) == len(d.RHSBatch) && ir.ShapesAgree(dims.Pick(x, left), dims.Pick(w, right)), "cannot multiply shapes %v and %v", x, w)
	return slices.Concat(dims.Pick(x, d.LHSBatch), dims.Pick(x, dims.Others(len(x), left)), dims.Pick(w, dims.Others(len(w), right)))
}

// places returns how many times a window fits along each axis.
func places(op *ir.Op, extents, taps []int, dilationsName, spreadName string) tensor.Shape {
	n := len(extents)
	strides, padding := perAxis(op, "window_strides", n, 1), perAxis(op, "padding", 2*n, 0)
	dilations, spread := perAxis(op, dilationsName, n, 1), perAxis(op, spreadName, n, 1)
	shape := make(tensor.Shape, n)
	for axis, extent := range extents {
		fail.Unless(min(strides[axis], dilations[axis], spread[axis]) > 0, "requires positive strides and dilations")
		room := padding[2*axis] + dims.Spread(extent, spread[axis]) + padding[2*axis+1] - dims.Spread(taps[axis], dilations[axis])
		if extent < 0 || taps[axis] < 0 || op.Is("stablehlo.dynamic_conv") {
			shape[axis] = ir.Dynamic
		} else if room >= 0 {
			shape[axis] = room/strides[axis] + 1
		}
	}
	return shape
}

func convolutionShape(op *ir.Op) tensor.Shape {
	layout, err := ConvLayoutOf(op)
	fail.Unless(err == nil, "%w", err)
	last := len(layout.Input) - 1
	fail.Unless(op.Operand(0).Rank() == last+1 && op.Operand(1).Rank() == last+1, "requires operands of rank %d", last+1)
	x, w := dims.Pick(op.Operand(0).Shape(), layout.Input), dims.Pick(op.Operand(1).Shape(), layout.Kernel)
	features, batches := op.Int("feature_group_count"), op.Int("batch_group_count")
	fail.Unless(min(features, batches) == 1, "requires positive group counts, of which one is 1")
	fail.Unless(x[last] < 0 || w[last] < 0 || x[last] == w[last]*features, "has %d input features for %d groups of %d", x[last], features, w[last])
	fail.Unless(max(w[0], 0)%(features*batches) == 0 && max(x[0], 0)%batches == 0, "has a group count that does not divide the filters or the batch")
	if x[0] > 0 {
		x[0] /= batches
	}
	return dims.Pick(slices.Concat(x[:1], places(op, x[1:last], w[1:last], "rhs_dilation", "lhs_dilation"), w[:1]), dims.Inverse(layout.Output))
}

func reduceShape(op *ir.Op) tensor.Shape {
	shape := reducedInputs(op)
	requireAxes("dimensions", op.Ints("dimensions"), len(shape))
	return dims.Pick(shape, dims.Others(len(shape), op.Ints("dimensions")))
}

func reducedInputs(op *ir.Op) tensor.Shape {
	n := len(op.Results())
	fail.Unless(len(commonShape(op.Operands()[n:])) == 0, "requires scalar initial values")
	return commonShape(op.Operands()[:n])
}

func windowPlaces(op *ir.Op, shape tensor.Shape) tensor.Shape {
	taps := perAxis(op, "window_dimensions", len(shape), 1)
	fail.Unless(slices.Min(append(taps, 1)) > 0, "requires a positive window")
	return places(op, shape, taps, "window_dilations", "base_dilations")
}

func reduceWindowShape(op *ir.Op) tensor.Shape { return windowPlaces(op, reducedInputs(op)) }

func selectAndScatterShape(op *ir.Op) tensor.Shape {
	requireScalarRegion(op, 0, 2, 1)
	requireScalarRegion(op, 1, 2, 1)
	requirePredicate(op, 0)
	want := windowPlaces(op, op.Operand(0).Shape())
	fail.Unless(fits(op.Operand(1), want), "requires a source of shape %v", want)
	return op.Operand(0).Shape()
}

func fftShape(op *ir.Op) tensor.Shape {
	shape, lengths, kind := slices.Clone(op.Operand(0).Shape()), op.Ints("fft_length"), EnumOf(op, "fft_type")
	fail.Unless(len(lengths) > 0 && len(lengths) <= min(len(shape), 3), "cannot transform %d axes of shape %v", len(lengths), shape)
	fail.Unless(op.Operand(0).DType().IsComplex() != (kind == "RFFT"), "of type %s does not take %v", kind, op.Operand(0).Elem())
	last, length := len(shape)-1, lengths[len(lengths)-1]
	half := min(length, length/2+1)
	switch kind {
	case "RFFT":
		fail.Unless(ir.ShapesAgree(shape[len(shape)-len(lengths):], lengths), "lengths %v do not suit shape %v", lengths, shape)
		shape[last] = half
	case "IRFFT":
		fail.Unless(ir.ExtentsAgree(shape[last], half), "lengths %v do not suit shape %v", lengths, shape)
		shape[last] = length
	default:
		fail.Unless(kind == "FFT" || kind == "IFFT", "has the unknown type %q", kind)
	}
	return shape
}

func squareShape(op *ir.Op) tensor.Shape {
	shape := op.Operand(0).Shape()
	fail.Unless(len(shape) >= 2 && ir.ExtentsAgree(shape[len(shape)-1], shape[len(shape)-2]), "requires square matrices, not shape %v", shape)
	return shape
}

func solveShape(op *ir.Op) tensor.Shape {
	want := slices.Clone(squareShape(op))
	if op.Bool("left_side") {
		want[len(want)-1] = ir.Dynamic
	} else {
		want[len(want)-2] = ir.Dynamic
	}
	fail.Unless(fits(op.Operand(1), want), "requires b of shape %v", want)
	return op.Operand(1).Shape()
}

func batchNormShape(op *ir.Op) tensor.Shape {
	shape, axis := op.Operand(0).Shape(), op.Int("feature_index")
	requireAxes("feature_index", []int{axis}, len(shape))
	for _, v := range op.Operands()[1:min(len(op.Operands()), 4)] {
		fail.Unless(fits(v, shape[axis:axis+1]), "has %d features but an operand of shape %v", shape[axis], v.Shape())
	}
	return shape
}
