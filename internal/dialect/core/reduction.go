package core

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Reduce combines the entries along the axes, which stay in the shape with extent 1. combine is Add, Mul, Max, Min,
// And, Or or Xor, and nothing combines to its identity. Attributes: "combine", "axes" (sorted).
func (b *Builder) Reduce(combine Kind, x *ir.Value, axes ...int) *ir.Value {
	shape := slices.Clone(x.Shape())
	var reduced []int
	for _, axis := range axes {
		if axis = Axis(x, axis); shape[axis] != 1 {
			shape[axis], reduced = 1, append(reduced, axis)
		}
	}
	if reduced == nil {
		return x
	}
	slices.Sort(reduced)
	return b.emit(Reduce, x.DType(), shape, ir.Attrs{"combine": ir.StringAttr(combine), "axes": ir.I64Array(reduced...)}, x)
}

// ReduceWindow is like Reduce over a window that slides along all of x's axes. Padding is left out. Attributes: "combine", "taps".
func (b *Builder) ReduceWindow(combine Kind, x *ir.Value, taps []int, window Window) *ir.Value {
	wantPerAxis(x, taps)
	places, attrs := window.slide(x.Shape(), taps)
	attrs["combine"], attrs["taps"] = ir.StringAttr(combine), ir.I64Array(taps...)
	return b.emit(ReduceWindow, x.DType(), places, attrs, x)
}

// Scan combines each entry with all those before it along an axis. Attributes: "combine", "axis".
func (b *Builder) Scan(combine Kind, x *ir.Value, axis int) *ir.Value {
	return b.emit(Scan, x.DType(), x.Shape(), ir.Attrs{"combine": ir.StringAttr(combine), "axis": ir.I64Attr(Axis(x, axis))}, x)
}

// ArgReduce returns the int32 index of the first Max or Min along an axis, which stays in the shape with extent 1.
// Attributes: "combine", "axis".
func (b *Builder) ArgReduce(combine Kind, x *ir.Value, axis int) *ir.Value {
	axis = Axis(x, axis)
	shape := slices.Clone(x.Shape())
	shape[axis] = 1
	return b.emit(ArgReduce, tensor.Int32, shape, ir.Attrs{"combine": ir.StringAttr(combine), "axis": ir.I64Attr(axis)}, x)
}

// ArgSort returns the int32 indices that sort the last axis, keeping equal entries in order. NaN is greatest. Attribute: "descending".
func (b *Builder) ArgSort(x *ir.Value, descending bool) *ir.Value {
	return b.ArgSortFirst(x, descending, x.Shape()[Axis(x, -1)])
}

// ArgSortFirst returns the first count indices of ArgSort.
func (b *Builder) ArgSortFirst(x *ir.Value, descending bool, count int) *ir.Value {
	last := Axis(x, -1)
	if count < 0 || count > x.Shape()[last] {
		fail.With("cannot take the top %d of %d entries", count, x.Shape()[last])
	}
	return b.emit(ArgSort, tensor.Int32, append(slices.Clone(x.Shape()[:last]), count), ir.Attrs{"descending": ir.BoolAttr(descending)}, x)
}
