package ir

import "slices"

// ExtentsAgree reports whether two extents are equal, or one is open.
func ExtentsAgree(a, b int) bool { return a == b || a == Dynamic || b == Dynamic }

// ShapesAgree reports whether two shapes have one rank and extents that agree.
func ShapesAgree(a, b []int) bool { return slices.EqualFunc(a, b, ExtentsAgree) }

// Compatible reports whether some shape fits both types.
func Compatible(a, b TensorType) bool {
	return !a.Ranked() || !b.Ranked() || ShapesAgree(a.Shape(), b.Shape())
}

// BroadcastShapes returns the shape to which two shapes, which may have open extents, broadcast. It does not check that they do.
func BroadcastShapes(x, y []int) []int {
	shape := slices.Concat(slices.Repeat([]int{1}, max(len(y)-len(x), 0)), x)
	tail := shape[len(shape)-len(y):]
	for axis, extent := range y {
		if tail[axis] == 1 || tail[axis] == Dynamic && extent != 1 {
			tail[axis] = extent
		}
	}
	return shape
}
