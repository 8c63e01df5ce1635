package fold

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
)

// Refine returns a with the open parts of its shape filled in from b, or a itself if they disagree.
func Refine(a, b ir.TensorType) ir.TensorType {
	switch {
	case !b.Ranked() || a.Static() || !ir.Compatible(a, b):
		return a
	case !a.Ranked():
		return b.WithElem(a.Elem())
	}
	shape := slices.Clone(a.Shape())
	for axis, extent := range b.Shape() {
		shape[axis] = max(shape[axis], extent)
	}
	return a.WithShape(shape...)
}

// Join returns the most exact type that covers both.
func Join(a, b ir.TensorType) ir.TensorType {
	if a.Rank() != b.Rank() || !a.Ranked() {
		return ir.Unranked(a.Elem())
	}
	shape := slices.Clone(a.Shape())
	for axis, extent := range b.Shape() {
		if shape[axis] != extent {
			shape[axis] = ir.Dynamic
		}
	}
	return a.WithShape(shape...)
}

// open returns a type of the given rank with no known extent.
func open(rank int) ir.TensorType { return ir.Tensor(nil, slices.Repeat([]int{ir.Dynamic}, rank)...) }

// broadcast returns the shape of an elementwise result.
func broadcast(operands []fact) ir.TensorType {
	var shape []int
	for _, operand := range operands {
		if !operand.typ.Ranked() {
			return ir.TensorType{}
		}
		shape = ir.BroadcastShapes(shape, operand.typ.Shape())
	}
	return ir.Tensor(nil, shape...)
}
