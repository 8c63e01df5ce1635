package engine

import (
	"iter"
	"slices"

	"github.com/quern-ml/quern/tensor"
)

func abs(n int) int { return max(n, -n) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func floorDiv(a, b int) int { return (a - (a%b+b)%b) / b }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func last(list []int) int { return list[len(list)-1] }

func all(list []int, want int) bool {
	return !slices.ContainsFunc(list, func(n int) bool { return n != want })
}

func dot(index, strides []int) int {
	sum := 0
	for axis, i := range index {
		sum += i * strides[axis]
	}
	return sum
}

func withExtent(shape tensor.Shape, axis, extent int) tensor.Shape {
	shape = slices.Clone(shape)
	shape[axis] = extent
	return shape
}

// indices yields every index of a shape in row-major order, in one slice that it reuses.
func indices(shape tensor.Shape) iter.Seq[[]int] {
	return func(yield func([]int) bool) {
		index := make([]int, len(shape))
		for range shape.Len() {
			if !yield(index) {
				return
			}
			for axis := len(shape) - 1; axis >= 0; axis-- {
				if index[axis]++; index[axis] < shape[axis] {
					break
				}
				index[axis] = 0
			}
		}
	}
}
