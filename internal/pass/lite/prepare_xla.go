package lite

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/ir"
)

// dimensionNumbers returns the integer fields of the XLA message in which an op describes its axes; nil if it is malformed.
func dimensionNumbers(op *ir.Op) map[protowire.Number][]int {
	fields := map[protowire.Number][]int{}
	for data := []byte(op.Str("dimension_numbers")); len(data) > 0; {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil
		}
		values := data[protowire.SizeTag(number):size]
		if data = data[size:]; kind == protowire.BytesType {
			values, _ = protowire.ConsumeBytes(values)
		}
		for len(values) > 0 {
			value, n := protowire.ConsumeVarint(values)
			if n < 0 {
				return nil
			}
			fields[number], values = append(fields[number], int(value)), values[n:]
		}
	}
	return fields
}

// XlaConv in the layouts NHWC and HWIO → Conv2D
func prepareXlaConv(b builder, op *ir.Op) bool {
	fields := dimensionNumbers(op)
	// By field number: the filter's input, output and spatial axes; batch and feature axes of input and output; their spatial axes.
	layout := map[protowire.Number][]int{3: {2}, 4: {3}, 6: {0, 1}, 7: nil, 8: {3}, 9: nil, 10: {3}, 11: {1, 2}, 12: {1, 2}}
	for number, want := range layout {
		if !slices.Equal(fields[number], want) {
			return false
		}
	}
	x, w := op.Operand(0), op.Operand(1)
	strides, padding, dilations := constInts(op.Operand(2)), constInts(op.Operand(3)), constInts(op.Operand(5))
	if len(strides) != 2 || len(padding) != 4 || len(dilations) != 2 || slices.Min(padding) < 0 || !filledWith(op.Operand(4), 1) ||
		op.Int("batch_group_count") > 1 || x.Rank() != 4 || w.Rank() != 4 || x.Elem() != op.Result(0).Elem() {
		return false
	}
	perAxis := func(values []int) ir.Attr { return ir.IntArray(ir.I64, 1, values[0], values[1], 1) }
	attrs := ir.Attrs{"strides": perAxis(strides), "dilations": perAxis(dilations), "padding": ir.StringAttr("SAME")}
	if low, high := dims.Unzip(padding); !isSamePadding(x.Shape()[1:3], w.Shape()[:2], strides, dilations, low, high) {
		attrs["padding"] = ir.StringAttr("EXPLICIT")
		attrs["explicit_paddings"] = ir.IntArray(ir.I64, slices.Concat([]int{0, 0}, padding, []int{0, 0})...)
	}
	return b.replace(op, "tf.Conv2D", attrs, x, w)
}

// XlaGather of one block at a constant place → StridedSlice
func prepareXlaGather(b builder, op *ir.Op) bool {
	const offsetAxes, collapsedAxes, startAxes, indexAxis = 1, 2, 3, 4
	fields, x, starts, sizes := dimensionNumbers(op), op.Operand(0), constInts(op.Operand(1)), constInts(op.Operand(2))
	if !static(x) || len(sizes) != x.Rank() || op.Operand(1).Rank() != 1 || len(starts) != len(fields[startAxes]) ||
		len(fields[offsetAxes]) != x.Rank() || fields[collapsedAxes] != nil || fields[indexAxis] != nil {
		return false
	}
	begin, end := make([]int, x.Rank()), slices.Clone(sizes)
	for i, axis := range fields[startAxes] {
		if axis < 0 || axis >= x.Rank() {
			return false
		}
		begin[axis] = max(min(starts[i], extent(x, axis)-sizes[axis]), 0)
		end[axis] += begin[axis]
	}
	attrs := each(func(*ir.Op, string) ir.Attr { return ir.I64Attr(0) }, sliceMasks...)(op)
	return b.replace(op, "tf.StridedSlice", attrs, x, b.longs(begin...), b.longs(end...), b.longs(repeat(1, x.Rank())...))
}
