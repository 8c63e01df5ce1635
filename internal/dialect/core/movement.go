package core

import (
	"slices"

	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Reshape returns x's elements in another shape, one of whose extents may be −1.
func (b *Builder) Reshape(x *ir.Value, shape ...int) *ir.Value {
	full := tensor.Shape(slices.Clone(shape))
	if open := slices.Index(full, -1); open >= 0 {
		full[open] = 1
		full[open] = x.Shape().Len() / max(full.Len(), 1)
	}
	if full.Len() != x.Shape().Len() {
		fail.With("cannot reshape %v to %v", x.Shape(), shape)
	}
	if inner := x.From(Reshape); inner != nil {
		x = inner.Operand(0)
	}
	if full.Equal(x.Shape()) {
		return x
	}
	return b.emit(Reshape, x.DType(), full, nil, x)
}

// Broadcast stretches x to a shape as NumPy does.
func (b *Builder) Broadcast(x *ir.Value, shape ...int) *ir.Value {
	if joint, ok := tensor.Broadcast(x.Shape(), shape); !ok || !joint.Equal(shape) {
		fail.With("cannot broadcast %v to %v", x.Shape(), shape)
	}
	if x.Shape().Len() == tensor.Shape(shape).Len() {
		return b.Reshape(x, shape...)
	}
	return b.emit(Broadcast, x.DType(), shape, nil, x)
}

// Transpose returns an array whose axis i is x's axis perm[i]. Attribute: "perm".
func (b *Builder) Transpose(x *ir.Value, perm ...int) *ir.Value {
	wantPerAxis(x, perm)
	if !dims.IsPermutation(perm, x.Rank()) {
		fail.With("%v is not a permutation", perm)
	}
	shape := dims.Pick(x.Shape(), perm)
	if dims.KeepsOrder(x.Shape(), perm) {
		return b.Reshape(x, shape...)
	}
	if inner := x.From(Transpose); inner != nil {
		return b.Transpose(inner.Operand(0), dims.Pick(inner.Ints("perm"), perm)...)
	}
	return b.emit(Transpose, x.DType(), shape, ir.Attrs{"perm": ir.I64Array(perm...)}, x)
}

// Slice takes sizes[i] entries along each axis, from starts[i] on and steps[i] apart.
// A step may be negative; nil means all ones. Attributes: "starts", "steps".
func (b *Builder) Slice(x *ir.Value, starts, sizes, steps []int) *ir.Value {
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	wantPerAxis(x, starts, sizes, steps)
	steps = slices.Clone(steps)
	for axis, extent := range x.Shape() {
		if sizes[axis] <= 1 {
			steps[axis] = 1
		}
		first, last := starts[axis], starts[axis]+(sizes[axis]-1)*steps[axis]
		tooFar := sizes[axis] > extent || steps[axis] == 0 || steps[axis] > extent || steps[axis] < -extent
		if sizes[axis] > 0 && (tooFar || min(first, last) < 0 || max(first, last) >= extent) {
			fail.With("a slice of %v from %v in steps of %v is outside shape %v", sizes, starts, steps, x.Shape())
		}
	}
	if !slices.ContainsFunc(steps, func(step int) bool { return step != 1 }) && tensor.Shape(sizes).Len() > 0 {
		if x.Shape().Equal(sizes) {
			return x
		}
		if parts := b.sliceOfConcat(x, starts, sizes); parts != nil {
			return parts
		}
	}
	return b.emit(Slice, x.DType(), sizes, ir.Attrs{"starts": ir.I64Array(starts...), "steps": ir.I64Array(steps...)}, x)
}

// sliceOfConcat reads straight from the parts, which keeps an unrolled loop that updates a list linear.
func (b *Builder) sliceOfConcat(x *ir.Value, starts, sizes []int) *ir.Value {
	concat := x.From(Concat)
	if concat == nil {
		return nil
	}
	axis := concat.Int("axis")
	for other, extent := range x.Shape() {
		if other != axis && sizes[other] != extent {
			return nil
		}
	}
	return b.Concat(axis, b.between(concat.Operands(), axis, starts[axis], starts[axis]+sizes[axis])...)
}

// between returns the pieces of parts, laid end to end along an axis, that lie from start up to end.
func (b *Builder) between(parts []*ir.Value, axis, start, end int) []*ir.Value {
	var pieces []*ir.Value
	for _, part := range parts {
		extent := part.Shape()[axis]
		if from, to := max(start, 0), min(end, extent); to-from == extent {
			pieces = append(pieces, part)
		} else if from < to && axis == 0 && part.From(Constant) != nil { // the unwritten rest of a list is not copied at each step
			pieces = append(pieces, b.Const(part.Const().Slice(from, to)))
		} else if from < to {
			pieces = append(pieces, b.SliceAxis(part, axis, from, to-from))
		}
		start, end = start-extent, end-extent
	}
	return pieces
}

// SliceAxis takes size entries along one axis.
func (b *Builder) SliceAxis(x *ir.Value, axis, start, size int) *ir.Value {
	axis = Axis(x, axis)
	starts, sizes := make([]int, x.Rank()), slices.Clone(x.Shape())
	starts[axis], sizes[axis] = start, size
	return b.Slice(x, starts, sizes, nil)
}

// Reverse flips x along the axes.
func (b *Builder) Reverse(x *ir.Value, axes ...int) *ir.Value {
	starts, steps := make([]int, x.Rank()), slices.Repeat([]int{1}, x.Rank())
	for _, axis := range axes {
		axis = Axis(x, axis)
		starts[axis], steps[axis] = x.Shape()[axis]-1, -1
	}
	return b.Slice(x, starts, x.Shape(), steps)
}

// DynamicSlice takes a block of the given sizes at the integer vector starts, moved as little as keeps it inside x.
func (b *Builder) DynamicSlice(x, starts *ir.Value, sizes ...int) *ir.Value {
	if known := blockStarts(x, starts, sizes); known != nil {
		return b.Slice(x, known, sizes, nil)
	}
	return b.emit(DynamicSlice, x.DType(), sizes, nil, x, starts)
}

// DynamicUpdate returns x with the block that DynamicSlice would take replaced by update.
func (b *Builder) DynamicUpdate(x, update, starts *ir.Value) *ir.Value {
	dtype, shape, sizes := sameDType(x, update), x.Shape(), update.Shape()
	known := blockStarts(x, starts, sizes)
	if shape.Equal(sizes) {
		return update
	}
	if sizes.Len() == 0 {
		return x
	}
	for axis := range known {
		if sizes[:axis].Equal(shape[:axis]) && sizes[axis+1:].Equal(shape[axis+1:]) {
			return b.splice(x, update, axis, known[axis])
		}
	}
	return b.emit(DynamicUpdate, dtype, shape, nil, x, update, starts)
}

// splice replaces entries of x along an axis. Runs of equal parts are joined as the digits of a counter carry,
// so a list that is filled one entry at a time is a shallow tree, and each step or later read touches few parts.
func (b *Builder) splice(x, update *ir.Value, axis, start int) *ir.Value {
	const fanOut = 16
	parts, attrs := []*ir.Value{x}, ir.Attrs{"axis": ir.I64Attr(axis)}
	if concat := x.From(Concat); concat != nil && concat.Int("axis") == axis {
		parts = concat.Operands()
	}
	before := b.between(parts, axis, 0, start)
	parts = slices.Concat(before, []*ir.Value{update}, b.between(parts, axis, start+update.Shape()[axis], x.Shape()[axis]))
	for first := len(before); ; {
		end, shape := first+1, slices.Clone(parts[first].Shape())
		for first > 0 && parts[first-1].Shape().Equal(shape) {
			first--
		}
		for end < len(parts) && parts[end].Shape().Equal(shape) {
			end++
		}
		if end-first < fanOut || end-first == len(parts) {
			return b.emit(Concat, x.DType(), x.Shape(), attrs, parts...)
		}
		shape[axis] *= end - first
		parts = slices.Replace(parts, first, end, b.emit(Concat, x.DType(), shape, attrs, slices.Clone(parts[first:end])...))
	}
}

// blockStarts checks a block's operands, and returns its clamped corner if that is constant.
func blockStarts(x, starts *ir.Value, sizes []int) []int {
	wantInteger("start indices", starts)
	wantPerAxis(x, sizes)
	if starts.Shape().Len() != x.Rank() {
		fail.With("%d start indices do not suit shape %v", starts.Shape().Len(), x.Shape())
	}
	var known []int
	for axis, extent := range x.Shape() {
		if sizes[axis] > extent {
			fail.With("a block of shape %v does not fit in %v", sizes, x.Shape())
		}
		if t := starts.Const(); t != nil {
			known = append(known, int(min(max(t.Float(axis), 0), float64(extent-sizes[axis]))))
		}
	}
	return known
}

// Concat joins the parts along an axis. Attribute: "axis".
func (b *Builder) Concat(axis int, parts ...*ir.Value) *ir.Value {
	if len(parts) == 0 {
		fail.With("there is nothing to concatenate")
	}
	axis = Axis(parts[0], axis)
	shape := slices.Clone(parts[0].Shape())
	shape[axis] = 0
	var kept []*ir.Value
	for _, part := range parts {
		s := part.Shape()
		if len(s) != len(shape) || !s[:axis].Equal(shape[:axis]) || !s[axis+1:].Equal(shape[axis+1:]) {
			fail.With("cannot concatenate shapes %v and %v along axis %d", parts[0].Shape(), s, axis)
		}
		shape[axis] += s[axis]
		if inner := part.From(Concat); inner != nil && inner.Int("axis") == axis && len(inner.Operands()) < maxFlattened {
			kept = append(kept, inner.Operands()...)
		} else if s[axis] > 0 {
			kept = append(kept, part)
		}
	}
	dtype := sameDType(parts...)
	if len(kept) == 1 {
		return kept[0]
	}
	return b.emit(Concat, dtype, shape, ir.Attrs{"axis": ir.I64Attr(axis)}, kept...)
}

// maxFlattened bounds the operand lists that a chain of concatenations builds.
const maxFlattened = 1024

// Pad puts low[i] copies of the scalar fill before each axis, high[i] after it and interior[i] between its entries.
// A negative low or high cuts entries off; interior may be nil. Attributes: "low", "high", "interior".
func (b *Builder) Pad(x, fill *ir.Value, low, high, interior []int) *ir.Value {
	if interior == nil {
		interior = make([]int, len(low))
	}
	wantPerAxis(x, low, high, interior)
	if !slices.ContainsFunc(slices.Concat(low, high, interior), func(n int) bool { return n != 0 }) {
		return x
	}
	shape := slices.Clone(x.Shape())
	for axis, extent := range shape {
		wantExtent("interior padding", interior[axis], 0)
		shape[axis] = padded(extent, low[axis], high[axis], interior[axis]+1)
	}
	attrs := ir.Attrs{"low": ir.I64Array(low...), "high": ir.I64Array(high...), "interior": ir.I64Array(interior...)}
	return b.emit(Pad, sameDType(x, fill), shape, attrs, x, b.Reshape(fill))
}

// Gather replaces an axis of x by the axes of indices, as tf.gather does. The first batch axes of both are walked together.
// An index out of range is an error. Attributes: "axis", "batch".
func (b *Builder) Gather(x, indices *ir.Value, axis, batch int) *ir.Value {
	wantInteger("indices", indices)
	axis = Axis(x, axis)
	from, at := x.Shape(), indices.Shape()
	if batch < 0 || batch > axis || batch > len(at) || !from[:batch].Equal(at[:batch]) {
		fail.With("shapes %v and %v do not share %d batch axes before axis %d", from, at, batch, axis)
	}
	shape := slices.Concat(from[:axis], at[batch:], from[axis+1:])
	if known := indices.Const(); known != nil && known.Len() == 1 {
		if index := known.Int(0); index < 0 || index >= int64(from[axis]) {
			fail.With("index %d is out of range for an axis of %d", index, from[axis])
		}
		return b.Reshape(b.SliceAxis(x, axis, int(known.Int(0)), 1), shape...)
	}
	return b.emit(Gather, x.DType(), shape, ir.Attrs{"axis": ir.I64Attr(axis), "batch": ir.I64Attr(batch)}, x, indices)
}

// Scatter returns x with, for each i in turn, x[indices[i]] = combine(x[indices[i]], updates[i]).
// indices is a vector, and one out of range is an error. combine is a binary op, or "" to overwrite. Attribute: "combine".
func (b *Builder) Scatter(x, indices, updates *ir.Value, combine Kind) *ir.Value {
	wantInteger("indices", indices)
	if x.Rank() < 1 || indices.Rank() != 1 || !updates.Shape().Equal(slices.Concat(indices.Shape(), x.Shape()[1:])) {
		fail.With("updates of shape %v at indices of shape %v do not suit shape %v", updates.Shape(), indices.Shape(), x.Shape())
	}
	return b.emit(Scatter, sameDType(x, updates), x.Shape(), ir.Attrs{"combine": ir.StringAttr(combine)}, x, indices, updates)
}
