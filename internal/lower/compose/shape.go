package compose

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Ints returns a constant vector.
func Ints(b *core.Builder, dtype tensor.DType, values ...int) *ir.Value {
	return b.Const(tensor.FromInts(dtype, values...))
}

// Along reshapes a vector so that it broadcasts along one axis of an array of the given rank.
func Along(b *core.Builder, vector *ir.Value, axis, rank int) *ir.Value {
	shape := slices.Repeat([]int{1}, rank-axis)
	shape[0] = vector.Shape().Len()
	return b.Reshape(vector, shape...)
}

// ExpandDims inserts an axis of extent 1, which has the given place in the result.
func ExpandDims(b *core.Builder, x *ir.Value, axis int) *ir.Value {
	rank := x.Rank() + 1
	if axis < -rank || axis >= rank {
		fail.With("cannot insert axis %d into shape %v", axis, x.Shape())
	}
	return b.Reshape(x, slices.Insert(slices.Clone(x.Shape()), (axis+rank)%rank, 1)...)
}

// Squeeze drops axes of extent 1: those given, or else all.
func Squeeze(b *core.Builder, x *ir.Value, axes ...int) *ir.Value {
	dropped := make([]bool, x.Rank())
	for _, axis := range axes {
		if axis = core.Axis(x, axis); x.Shape()[axis] != 1 {
			fail.With("cannot squeeze axis %d of shape %v", axis, x.Shape())
		}
		dropped[axis] = true
	}
	var shape []int
	for axis, extent := range x.Shape() {
		if !dropped[axis] && (extent != 1 || len(axes) > 0) {
			shape = append(shape, extent)
		}
	}
	return b.Reshape(x, shape...)
}

// MoveAxis gives one axis a new place, and keeps the order of the others.
func MoveAxis(b *core.Builder, x *ir.Value, from, to int) *ir.Value {
	from, to = core.Axis(x, from), core.Axis(x, to)
	return b.Transpose(x, dims.Move(x.Rank(), from, to)...)
}

func sequence(start, count, step int) []int {
	values := make([]int, count)
	for i := range values {
		values[i] = start + i*step
	}
	return values
}

// Stack joins arrays of one shape along a new axis.
func Stack(b *core.Builder, axis int, parts ...*ir.Value) *ir.Value {
	expanded := make([]*ir.Value, len(parts))
	for i, part := range parts {
		expanded[i] = ExpandDims(b, part, axis)
	}
	return b.Concat(axis, expanded...)
}

// Unstack returns the count entries along an axis.
func Unstack(b *core.Builder, x *ir.Value, axis, count int) []*ir.Value {
	if x.Shape()[core.Axis(x, axis)] != count {
		fail.With("axis %d of shape %v does not have %d entries", axis, x.Shape(), count)
	}
	parts := make([]*ir.Value, count)
	for i := range parts {
		parts[i] = Squeeze(b, b.SliceAxis(x, axis, i, 1), axis)
	}
	return parts
}

// Split cuts an axis into count equal parts.
func Split(b *core.Builder, x *ir.Value, axis, count int) []*ir.Value {
	extent := x.Shape()[core.Axis(x, axis)]
	if count < 1 || extent%count != 0 {
		fail.With("cannot split axis %d of shape %v into %d equal parts", axis, x.Shape(), count)
	}
	return SplitSizes(b, x, axis, slices.Repeat([]int{extent / count}, count))
}

// SplitSizes cuts an axis into parts of the given sizes. One size may be −1, for the rest.
func SplitSizes(b *core.Builder, x *ir.Value, axis int, sizes []int) []*ir.Value {
	rest := x.Shape()[core.Axis(x, axis)]
	for _, size := range sizes {
		rest -= max(size, 0)
	}
	open := slices.Index(sizes, -1)
	if rest < 0 || rest > 0 && open < 0 {
		fail.With("cannot split axis %d of shape %v into sizes %v", axis, x.Shape(), sizes)
	}
	parts, start := make([]*ir.Value, len(sizes)), 0
	for i, size := range sizes {
		if i == open {
			size = rest
		}
		parts[i] = b.SliceAxis(x, axis, start, size)
		start += size
	}
	return parts
}

// Tile repeats x along each axis.
func Tile(b *core.Builder, x *ir.Value, multiples []int) *ir.Value {
	if len(multiples) != x.Rank() {
		fail.With("the multiples %v do not suit shape %v", multiples, x.Shape())
	}
	var spaced, stretched, shape []int
	for axis, extent := range x.Shape() {
		if multiples[axis] != 1 {
			spaced, stretched = append(spaced, 1), append(stretched, multiples[axis])
		}
		spaced, stretched = append(spaced, extent), append(stretched, extent)
		shape = append(shape, multiples[axis]*extent)
	}
	return b.Reshape(b.Broadcast(b.Reshape(x, spaced...), stretched...), shape...)
}

// Pairs splits a table [axes 2] of paddings, none negative, into those before and after each axis.
func Pairs(table []int, axes int) (low, high []int) {
	if len(table) != 2*axes || slices.ContainsFunc(table, func(n int) bool { return n < 0 }) {
		fail.With("%v is not a pair of counts for each of %d axes", table, axes)
	}
	return dims.Unzip(table)
}

// MirrorPad pads x with its mirror image, which repeats the edge if symmetric is set.
func MirrorPad(b *core.Builder, x *ir.Value, low, high []int, symmetric bool) *ir.Value {
	edge := 1
	if symmetric {
		edge = 0
	}
	for axis, extent := range x.Shape() {
		if reach := max(low[axis], high[axis]); reach == 0 {
			continue
		} else if reach > extent-edge {
			fail.With("cannot mirror %d entries of an axis of %d", reach, extent)
		}
		before := b.Reverse(b.SliceAxis(x, axis, edge, low[axis]), axis)
		after := b.Reverse(b.SliceAxis(x, axis, extent-edge-high[axis], high[axis]), axis)
		x = b.Concat(axis, before, x, after)
	}
	return x
}

// WantRank fails unless x has the given rank, and returns its shape.
func WantRank(what string, x *ir.Value, rank int) tensor.Shape {
	if x.Rank() != rank {
		fail.With("%s must have %d axes, not shape %v", what, rank, x.Shape())
	}
	return x.Shape()
}

// SpaceToDepth moves square blocks of an image into its channels.
func SpaceToDepth(b *core.Builder, x *ir.Value, block int) *ir.Value {
	s := WantRank("the input", x, 4)
	if block < 1 || s[1]%block != 0 || s[2]%block != 0 {
		fail.With("blocks of %d do not divide shape %v", block, s)
	}
	x = b.Reshape(x, s[0]*s[1]/block, block, s[2]/block, block*s[3])
	return b.Reshape(b.Transpose(x, 0, 2, 1, 3), s[0], s[1]/block, s[2]/block, block*block*s[3])
}

// DepthToSpace undoes SpaceToDepth.
func DepthToSpace(b *core.Builder, x *ir.Value, block int) *ir.Value {
	s := WantRank("the input", x, 4)
	if block < 1 || s[3]%block != 0 || s[3]/block%block != 0 {
		fail.With("blocks of %d do not divide the channels of shape %v", block, s)
	}
	x = b.Reshape(x, s[0]*s[1], s[2], block, s[3]/block)
	return b.Reshape(b.Transpose(x, 0, 2, 1, 3), s[0], s[1]*block, s[2]*block, s[3]/block/block)
}

// SpaceToBatch pads the axes after the first with fill, then makes a batch entry of each place within a block.
func SpaceToBatch(b *core.Builder, x, fill *ir.Value, block, paddings []int) *ir.Value {
	low, high := spatialPairs(x, block, paddings)
	x = b.Pad(x, fill, low, high, nil)
	s, n := x.Shape(), len(block)
	split, shape := []int{s[0]}, slices.Clone(s)
	for i, size := range block {
		if s[1+i]%size != 0 {
			fail.With("blocks of %v do not divide the padded shape %v", block, s)
		}
		split = append(split, s[1+i]/size, size)
		shape[0], shape[1+i] = shape[0]*size, s[1+i]/size
	}
	x = b.Reshape(x, append(split, s[1+n:].Len())...)
	return b.Reshape(b.Transpose(x, slices.Concat(sequence(2, n, 2), []int{0}, sequence(1, n+1, 2))...), shape...)
}

// BatchToSpace undoes SpaceToBatch.
func BatchToSpace(b *core.Builder, x *ir.Value, block, crops []int) *ir.Value {
	low, high := spatialPairs(x, block, crops)
	s, n, places := x.Shape(), len(block), tensor.Shape(block).Len()
	if s[0]%places != 0 {
		fail.With("blocks of %v do not divide the batch of shape %v", block, s)
	}
	perm, shape := []int{n}, slices.Clone(s)
	shape[0] /= places
	for i, size := range block {
		perm = append(perm, n+1+i, i)
		shape[1+i] *= size
	}
	x = b.Reshape(x, slices.Concat(block, shape[:1], s[1:1+n], []int{s[1+n:].Len()})...)
	x = b.Reshape(b.Transpose(x, append(perm, 2*n+1)...), shape...)
	for axis := range shape {
		shape[axis] -= low[axis] + high[axis]
	}
	return b.Slice(x, low, shape, nil)
}

func spatialPairs(x *ir.Value, block, table []int) (low, high []int) {
	if len(block) >= x.Rank() || slices.ContainsFunc(block, func(size int) bool { return size < 1 }) {
		fail.With("blocks of %v do not suit shape %v", block, x.Shape())
	}
	low, high = Pairs(table, len(block))
	rest := make([]int, x.Rank()-1-len(block))
	return slices.Concat([]int{0}, low, rest), slices.Concat([]int{0}, high, rest)
}
