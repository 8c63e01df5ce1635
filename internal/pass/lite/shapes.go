package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func static(values ...*ir.Value) bool {
	return !slices.ContainsFunc(values, func(v *ir.Value) bool { return !v.Tensor().Static() })
}

// extent returns the length of an axis, counting from the end if it is negative; ir.Dynamic if that is unknown.
func extent(v *ir.Value, axis int) int {
	if axis = fromFront(axis, v.Rank()); axis < 0 || axis >= v.Rank() {
		return ir.Dynamic
	}
	return v.Shape()[axis]
}

// fromFront turns an axis that counts from the end into one that counts from the start.
func fromFront(axis, rank int) int {
	if axis < 0 {
		return axis + rank
	}
	return axis
}

func openExtents(shape []int) int {
	open := 0
	for _, n := range shape {
		if n == ir.Dynamic {
			open++
		}
	}
	return open
}

func repeat(value, n int) []int { return slices.Repeat([]int{value}, n) }

func allEqual(values []int, want int) bool {
	return !slices.ContainsFunc(values, func(n int) bool { return n != want })
}

// withEntry returns a copy of values with one entry changed.
func withEntry(values []int, i, value int) []int {
	changed := slices.Clone(values)
	changed[fromFront(i, len(values))] = value
	return changed
}

// lastTwoSwapped returns the permutation that transposes each matrix of a batch.
func lastTwoSwapped(rank int) []int { return append(dims.Range(0, rank-2), rank-1, rank-2) }

func permutedType(x *ir.Value, perm []int) ir.TensorType {
	if x.Rank() != len(perm) {
		return x.Tensor().WithShape(repeat(ir.Dynamic, len(perm))...)
	}
	return x.Tensor().WithShape(dims.Pick(x.Shape(), perm)...)
}

// trimOnes drops the leading axes of extent 1, which broadcasting puts back.
func trimOnes(shape tensor.Shape) tensor.Shape {
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	return shape
}

// around returns a shape as three extents: all before an axis, the axis, and all after it.
func around(shape tensor.Shape, axis int) (outer, n, inner int) {
	return shape[:axis].Len(), shape[axis], shape[axis+1:].Len()
}

// broadcastType returns the type to which the values broadcast, with the first one's elements.
func broadcastType(values ...*ir.Value) ir.TensorType {
	var shape []int
	for _, v := range values {
		if shape = ir.BroadcastShapes(shape, v.Shape()); v.Rank() < 0 {
			return ir.Unranked(values[0].Elem())
		}
	}
	return ir.Tensor(values[0].Elem(), shape...)
}

// within reports whether broadcasting c against x is sure to leave x's shape as it is.
func within(c, x *ir.Value) bool {
	if c.Rank() == 0 {
		return true
	}
	if !static(c) || c.Rank() > x.Rank() {
		return false
	}
	for axis, n := range c.Shape() {
		if n != 1 && n != extent(x, axis-c.Rank()) {
			return false
		}
	}
	return true
}

// isSamePadding reports whether low and high are what SAME would add.
func isSamePadding(extents, taps, strides, dilations, low, high []int) bool {
	for axis, n := range extents {
		if n == ir.Dynamic && strides[axis] != 1 || min(taps[axis], strides[axis]) < 1 {
			return false
		}
		if before, after := dims.SamePadding(max(n, 1), taps[axis], strides[axis], dilations[axis]); before != low[axis] || after != high[axis] {
			return false
		}
	}
	return true
}
