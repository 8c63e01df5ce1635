package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func (b builder) broadcast(x *ir.Value, shape []int) *ir.Value {
	if x.Shape().Equal(shape) {
		return x
	}
	if len(shape) > maxBroadcastRank {
		x = b.reshape(x, append(repeat(1, len(shape)-x.Rank()), x.Shape()...)...)
		for axis, n := range shape {
			x = b.alongAxis(x, axis, func(x *ir.Value) *ir.Value { return b.broadcast(x, withEntry(x.Shape(), 1, n)) })
		}
		return x
	}
	return b.Value("tfl.broadcast_to", x.Tensor().WithShape(shape...), nil, x, b.ints(shape...))
}

func raiseBroadcast(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	return b.broadcast(in[0], op.Result(0).Shape())
}

// alongAxis applies change to x seen as three axes, of which the given one is the middle. It suits kernels that take few axes.
func (b builder) alongAxis(x *ir.Value, axis int, change func(x *ir.Value) *ir.Value) *ir.Value {
	outer, n, inner := around(x.Shape(), axis)
	y := change(b.reshape(x, outer, n, inner))
	return b.reshape(y, withEntry(x.Shape(), axis, extent(y, 1))...)
}

// transposeAnyRank moves one axis at a time if there are more than the kernel takes.
func (b builder) transposeAnyRank(x *ir.Value, perm []int) *ir.Value {
	limit := kernels["tfl.transpose"].rank
	if len(perm) <= limit {
		return b.transpose(x, perm...)
	}
	result := dims.Pick(x.Shape(), perm)
	shape, perm := squeezedTranspose(x.Shape(), perm)
	if len(perm) <= limit {
		return b.reshape(b.transpose(b.reshape(x, shape...), perm...), result...)
	}
	order := dims.Range(0, len(perm))
	for place, axis := range perm {
		if from := slices.Index(order, axis); from != place {
			now := tensor.Shape(dims.Pick(shape, order))
			x = b.transpose(b.reshape(x, now[:place].Len(), now[place:from].Len(), now[from], now[from+1:].Len()), 0, 2, 1, 3)
			order = slices.Insert(slices.Delete(order, from, from+1), place, axis)
		}
	}
	return b.reshape(x, result...)
}

// slice takes sizes[i] entries along each axis, from starts[i] on and steps[i] apart.
func (b builder) slice(x *ir.Value, starts, sizes, steps []int) *ir.Value {
	result := x.Tensor().WithShape(sizes...)
	switch {
	case x.Type == result && allEqual(steps, 1):
		return x
	case x.Rank() > kernels["tfl.slice"].rank:
		for axis := range sizes {
			x = b.sliceAxis(x, axis, starts[axis], sizes[axis], steps[axis])
		}
		return x
	case allEqual(steps, 1):
		return b.Value("tfl.slice", result, nil, x, b.ints(starts...), b.ints(sizes...))
	}
	attrs, ends, toEnd := ir.Attrs{"offset": ir.BoolAttr(false)}, make([]int, len(sizes)), 0
	for axis := range ends {
		// A negative end would count from the far side.
		if ends[axis] = min(starts[axis]+sizes[axis]*steps[axis], extent(x, axis)); ends[axis] < 0 {
			ends[axis], toEnd = 0, toEnd|1<<axis
		}
	}
	for _, mask := range sliceMasks {
		attrs[mask] = ir.I32Attr(0)
	}
	attrs["end_mask"] = ir.I32Attr(toEnd)
	return b.Value("tfl.strided_slice", result, attrs, x, b.ints(starts...), b.ints(ends...), b.ints(steps...))
}

func (b builder) sliceAxis(x *ir.Value, axis, start, size, step int) *ir.Value {
	if x.Rank() > kernels["tfl.slice"].rank {
		return b.alongAxis(x, axis, func(x *ir.Value) *ir.Value { return b.sliceAxis(x, 1, start, size, step) })
	}
	return b.slice(x, withEntry(repeat(0, x.Rank()), axis, start), withEntry(x.Shape(), axis, size), withEntry(repeat(1, x.Rank()), axis, step))
}

func raiseSlice(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	return b.slice(in[0], op.Ints("starts"), op.Result(0).Shape(), op.Ints("steps"))
}

// pad puts copies of fill before and after each axis; a negative number cuts entries off.
func (b builder) pad(x, fill *ir.Value, low, high []int) *ir.Value {
	rank := x.Rank()
	before, after, grown, starts, sizes := make([]int, rank), make([]int, rank), make([]int, rank), make([]int, rank), make([]int, rank)
	for axis, n := range x.Shape() {
		before[axis], after[axis] = max(low[axis], 0), max(high[axis], 0)
		grown[axis], starts[axis], sizes[axis] = before[axis]+n+after[axis], max(-low[axis], 0), low[axis]+n+high[axis]
	}
	switch result := x.Tensor().WithShape(grown...); {
	case x.Type == result:
	case rank > kernels["tfl.pad"].rank:
		for axis := range rank {
			x = b.alongAxis(x, axis, func(x *ir.Value) *ir.Value {
				return b.pad(x, fill, []int{0, before[axis], 0}, []int{0, after[axis], 0})
			})
		}
	case filledWith(fill, 0):
		x = b.Value("tfl.pad", result, nil, x, b.paddings(before, after))
	default:
		x = b.Value("tfl.padv2", result, nil, x, b.paddings(before, after), fill)
	}
	return b.slice(x, starts, sizes, repeat(1, rank))
}

// spread puts gaps[i] copies of fill between the entries along each axis, and then pads.
func (b builder) spread(x, fill *ir.Value, low, high, gaps []int) *ir.Value {
	high = slices.Clone(high)
	for axis, gap := range gaps {
		if outer, n, inner := around(x.Shape(), axis); gap > 0 && n > 1 {
			spaced := b.pad(b.reshape(x, outer, n, 1, inner), fill, repeat(0, 4), []int{0, 0, gap, 0})
			x, high[axis] = b.reshape(spaced, withEntry(x.Shape(), axis, n*(gap+1))...), high[axis]-gap
		}
	}
	return b.pad(x, fill, low, high)
}

func raisePad(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	return b.spread(in[0], in[1], op.Ints("low"), op.Ints("high"), op.Ints("interior"))
}

// corner returns the start of a block as int32, moved as little as keeps the block inside x.
func (b builder) corner(x, starts *ir.Value, sizes []int) *ir.Value {
	room := make([]int, len(sizes))
	for axis, size := range sizes {
		room[axis] = extent(x, axis) - size
	}
	if starts = b.reshape(starts, len(sizes)); starts.DType() != tensor.Int32 {
		starts = b.cast(starts, tensor.Int64)
	}
	return b.cast(b.clamp(starts, b.number(starts, 0), b.constant(tensor.FromInts(starts.DType(), room...))), tensor.Int32)
}

func raiseDynamicSlice(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, sizes := in[0], op.Result(0).Shape()
	corner := b.corner(x, in[1], sizes)
	if x.Rank() <= kernels["tfl.slice"].rank {
		return b.Value("tfl.slice", op.Result(0).Type, nil, x, corner, b.ints(sizes...))
	}
	for axis, size := range sizes {
		if size != extent(x, axis) {
			x = b.gather(x, b.add(b.sliceAxis(corner, 0, axis, 1, 1), b.ints(dims.Range(0, size)...)), axis, 0)
		}
	}
	return x
}

func raiseDynamicUpdate(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	starts := b.reshape(in[2], in[0].Rank())
	if starts.DType() != tensor.Int32 {
		starts = b.corner(in[0], starts, in[1].Shape())
	}
	return b.Value("tfl.dynamic_update_slice", op.Result(0).Type, nil, in[0], in[1], starts)
}

func raiseGather(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	indices := in[1]
	if indices.DType() != tensor.Int64 {
		indices = b.cast(indices, tensor.Int32)
	}
	return b.gather(in[0], indices, op.Int("axis"), op.Int("batch"))
}

func raiseLookup(b builder, _ *ir.Op, in []*ir.Value) *ir.Value {
	least, _ := in[0].DType().Range()
	return b.gather(in[1], b.sub(b.cast(in[0], tensor.Int32), b.index(int(least))), 0, 0)
}

var segmentOps = map[core.Kind]string{core.Mul: "tfl.unsorted_segment_prod", core.Max: "tfl.unsorted_segment_max", core.Min: "tfl.unsorted_segment_min"}

func raiseScatter(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
	x, indices, updates := in[0], b.cast(in[1], tensor.Int32), in[2]
	rows := extent(x, 0)
	// segments combines each row with its updates, which follow the rows in values.
	segments := func(name string, values *ir.Value) *ir.Value {
		result := values.Tensor().WithShape(withEntry(values.Shape(), 0, rows)...)
		return b.Value(name, result, nil, values, b.concat(0, b.ints(dims.Range(0, rows)...), indices), b.index(rows))
	}
	switch combine := op.Str("combine"); {
	case combine == "":
		// Where indices repeat, the last update stays.
		return b.gather(b.concat(0, x, updates), segments(segmentOps[core.Max], b.ints(dims.Range(0, rows+extent(indices, 0))...)), 0, 0)
	case (combine == core.Add || combine == core.Sub) && x.DType() != tensor.Bool:
		return b.apply("tfl."+sameMeaning[combine], x, b.Value("tfl.scatter_nd", x.Type, nil, b.asColumn(indices), updates, b.ints(x.Shape()...)))
	case segmentOps[combine] != "":
		return segments(segmentOps[combine], b.concat(0, x, updates))
	}
	fail.With("cannot scatter with %s", op.Str("combine"))
	return nil
}
