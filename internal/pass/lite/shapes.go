package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func static(values ...*ir.Value) bool {
	return !slices.ContainsFunc(values, func(v *ir.Value) bool { return !v.Tensor().Static() })
}

// extent returns the length of an axis, counting from the end if it is negative; ir.Dynamic if that is unknown.
func extent(v *ir.Value, axis int) int {
	if axis = wrap(axis, v.Rank()); axis < 0 || axis >= v.Rank() {
		return ir.Dynamic
	}
	return v.Shape()[axis]
}

// wrap turns an axis that counts from the end into one that counts from the start.
func wrap(axis, rank int) int {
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

// counting returns 0, 1, … n−1.
func counting(n int) []int {
	values := make([]int, n)
	for i := range values {
		values[i] = i
	}
	return values
}

func repeat(value, n int) []int { return slices.Repeat([]int{value}, n) }

func all(values []int, want int) bool {
	return !slices.ContainsFunc(values, func(n int) bool { return n != want })
}

// with returns a copy of values with one entry changed.
func with(values []int, i, value int) []int {
	changed := slices.Clone(values)
	changed[wrap(i, len(values))] = value
	return changed
}

func permuted(values, perm []int) []int {
	result := make([]int, len(perm))
	for i, axis := range perm {
		result[i] = values[axis]
	}
	return result
}

func inverse(perm []int) []int {
	result := make([]int, len(perm))
	for i, axis := range perm {
		result[axis] = i
	}
	return result
}

// lastTwoSwapped returns the permutation that transposes each matrix of a batch.
func lastTwoSwapped(rank int) []int { return append(counting(rank-2), rank-1, rank-2) }

func permutedType(x *ir.Value, perm []int) ir.TensorType {
	if x.Rank() != len(perm) {
		return x.Tensor().WithShape(repeat(ir.Dynamic, len(perm))...)
	}
	return x.Tensor().WithShape(permuted(x.Shape(), perm)...)
}

// trimOnes drops the leading axes of extent 1, which broadcasting puts back.
func trimOnes(shape tensor.Shape) tensor.Shape {
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	return shape
}

func withoutOnes(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 })
}

// around returns a shape as three extents: all before an axis, the axis, and all after it.
func around(shape tensor.Shape, axis int) (outer, n, inner int) {
	return shape[:axis].Len(), shape[axis], shape[axis+1:].Len()
}

// broadcastShapes returns the shape to which two shapes, which may have open extents, broadcast.
func broadcastShapes(x, y []int) []int {
	if len(x) < len(y) {
		x, y = y, x
	}
	shape := slices.Clone(x)
	tail := shape[len(x)-len(y):]
	for axis, n := range y {
		if tail[axis] == 1 || tail[axis] == ir.Dynamic && n != 1 {
			tail[axis] = n
		}
	}
	return shape
}

// broadcastType returns the type to which the values broadcast, with the first one's elements.
func broadcastType(values ...*ir.Value) ir.TensorType {
	var shape []int
	for _, v := range values {
		if shape = broadcastShapes(shape, v.Shape()); v.Rank() < 0 {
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

// samePadding returns what the padding mode SAME puts before and after an axis.
func samePadding(n, taps, stride, dilation int) (low, high int) {
	total := max(((n+stride-1)/stride-1)*stride+(taps-1)*dilation+1-n, 0)
	return total / 2, total - total/2
}

// isSamePadding reports whether low and high are what SAME would add.
func isSamePadding(extents, taps, strides, dilations, low, high []int) bool {
	for axis, n := range extents {
		if n == ir.Dynamic && strides[axis] != 1 || min(taps[axis], strides[axis]) < 1 {
			return false
		}
		if before, after := samePadding(max(n, 1), taps[axis], strides[axis], dilations[axis]); before != low[axis] || after != high[axis] {
			return false
		}
	}
	return true
}

// unzip splits the table of a pad op into its two columns.
func unzip(table []int) (low, high []int) {
	for pair := range slices.Chunk(table[:len(table)&^1], 2) {
		low, high = append(low, pair[0]), append(high, pair[1])
	}
	return low, high
}
