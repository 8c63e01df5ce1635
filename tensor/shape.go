package tensor

import (
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Shape lists an array's extents, outermost first. A scalar has none.
type Shape []int

// Len returns the number of elements. It saturates at math.MaxInt, which a negative extent also gives.
func (s Shape) Len() int {
	n := uint(1)
	for _, extent := range s {
		if extent < 0 {
			return math.MaxInt
		}
		high, low := bits.Mul(n, uint(extent))
		if n = low; high != 0 || low > math.MaxInt {
			n = math.MaxInt
		}
	}
	return int(n)
}

// Strides returns each axis's distance between neighbours, in elements, for row-major order.
func (s Shape) Strides() []int {
	strides := make([]int, len(s))
	step := 1
	for axis := len(s) - 1; axis >= 0; axis-- {
		strides[axis] = step
		step *= s[axis]
	}
	return strides
}

// Equal reports whether the shapes are the same.
func (s Shape) Equal(other Shape) bool { return slices.Equal(s, other) }

// String returns the shape as "[1 224 224 3]", with "?" for an open extent.
func (s Shape) String() string {
	parts := make([]string, len(s))
	for axis, extent := range s {
		if parts[axis] = "?"; extent >= 0 {
			parts[axis] = strconv.Itoa(extent)
		}
	}
	return "[" + strings.Join(parts, " ") + "]"
}

// Broadcast returns the shape to which NumPy's rules stretch both a and b, if there is one.
func Broadcast(a, b Shape) (Shape, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	result := slices.Clone(a)
	tail := result[len(a)-len(b):]
	for axis, extent := range b {
		switch {
		case tail[axis] == 1:
			tail[axis] = extent
		case extent != 1 && extent != tail[axis]:
			return nil, false
		}
	}
	return result, true
}
