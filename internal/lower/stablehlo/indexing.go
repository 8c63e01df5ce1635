package stablehlo

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/dims"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// addressing turns a gather or scatter into one along a single axis. The operand axes that need an index are
// flattened into that axis, and each of their window's entries gets an index of its own.
type addressing struct {
	hlo.Indexing
	indices        *ir.Value // [batch…, vector]
	shape, sizes   []int     // of the operand and of the window
	batch, indexed []int     // the extents of the batch, and the operand axes that need an index
}

func newAddressing(c *lower.Context, numbers hlo.Indexing, indices *ir.Value, shape, sizes []int, needsIndex func(axis int) bool) addressing {
	if numbers.VectorAxis == indices.Rank() {
		indices = compose.ExpandDims(&c.Builder, indices, -1)
	} else {
		indices = compose.MoveAxis(&c.Builder, indices, numbers.VectorAxis, indices.Rank()-1)
	}
	if len(sizes) != len(shape) || indices.Shape()[indices.Rank()-1] != len(numbers.Map) {
		fail.With("indices of shape %v for axes %v and windows of %v do not suit shape %v", indices.Shape(), numbers.Map, sizes, shape)
	}
	a := addressing{Indexing: numbers, indices: indices, shape: shape, sizes: sizes, batch: indices.Shape()[:indices.Rank()-1]}
	for axis := range shape {
		if slices.Contains(numbers.OperandBatch, axis) || needsIndex(axis) {
			a.indexed = append(a.indexed, axis)
		}
	}
	return a
}

// rows returns the int32 indices, of shape [batch…, window along the indexed axes…].
// With clamp each window is moved inside the operand; otherwise entries outside it get the index just past the end.
func (a addressing) rows(c *lower.Context, clamp bool) *ir.Value {
	extents := tensor.Shape(dims.Pick(a.shape, a.indexed))
	if extents.Len() >= math.MaxInt32 {
		fail.With("shape %v is too large to index", a.shape)
	}
	shape := slices.Concat(a.batch, dims.Pick(a.sizes, a.indexed))
	count := func(axis int) *ir.Value {
		return placeAxes(c, c.Iota(tensor.Int32, shape[axis]), []int{axis}, len(shape))
	}
	var flat, inside *ir.Value
	for i, axis := range a.indexed {
		var at *ir.Value
		extent, size := a.shape[axis], a.sizes[axis]
		if k := slices.Index(a.OperandBatch, axis); k >= 0 {
			at = count(slices.Index(dims.Others(a.indices.Rank(), []int{a.VectorAxis}), a.IndexBatch[k]))
		} else if k = slices.Index(a.Map, axis); k >= 0 {
			start := c.Reshape(c.SliceAxis(a.indices, -1, k, 1), slices.Concat(a.batch, slices.Repeat([]int{1}, len(a.indexed)))...)
			if clamp {
				at = bounded(c, start, 0, extent-size)
			} else {
				at = bounded(c, start, -size, extent)
			}
		}
		if at == nil || size > 1 {
			at = join(c, core.Add, at, count(len(a.batch)+i))
		}
		if !clamp {
			inside = join(c, core.And, inside, c.Binary(core.Equal, at, bounded(c, at, 0, extent-1)))
		}
		if flat != nil {
			flat = c.Mul(flat, c.Int(tensor.Int32, extent))
		}
		flat = join(c, core.Add, flat, at)
	}
	switch {
	case flat == nil:
		flat = c.Int(tensor.Int32, 0)
	case inside != nil:
		flat = c.Select(inside, flat, c.Int(tensor.Int32, extents.Len()))
	}
	return c.Broadcast(flat, shape...)
}

// join combines x and y, or returns y if there is no x yet.
func join(c *lower.Context, kind core.Kind, x, y *ir.Value) *ir.Value {
	if x == nil {
		return y
	}
	return c.Binary(kind, x, y)
}

// bounded clamps integers of any type, and returns them as int32.
func bounded(c *lower.Context, x *ir.Value, least, greatest int) *ir.Value {
	if x.DType().Bits() < 32 {
		x = c.Convert(x, tensor.Int32)
	}
	return c.Convert(compose.Clamp(&c.Builder, x, float64(least), float64(greatest)), tensor.Int32)
}

// places returns, for each axis of a gather's result or a scatter's update, its number among [batch…, operand axes…].
func (a addressing) places() []int {
	kept := dims.Others(len(a.shape), a.Collapsed, a.OperandBatch)
	places := make([]int, len(a.batch)+len(kept))
	for i, axis := range dims.Others(len(places), a.Window) {
		places[axis] = i
	}
	for i, axis := range a.Window {
		places[axis] = len(a.batch) + kept[i]
	}
	return places
}

// numbered returns operand axes by their numbers among [batch…, operand axes…].
func (a addressing) numbered(axes []int) []int {
	return dims.Pick(dims.Others(len(a.batch) + len(a.shape))[len(a.batch):], axes)
}

func gather(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, numbers, sizes := in[0], hlo.IndexingOf(op), op.Ints("slice_sizes")
	if len(in) > 2 {
		sizes = c.KnownInts(in[2])
	}
	a := newAddressing(c, numbers, in[1], x.Shape(), sizes, func(axis int) bool {
		return slices.Contains(numbers.Map, axis) && sizes[axis] != x.Shape()[axis]
	})
	places := a.places()
	shape := dims.Pick(slices.Concat(a.batch, sizes), places)
	if tensor.Shape(shape).Len() == 0 {
		return c.Const(c.Alloc(x.DType(), shape...))
	}
	kept := slices.Clone(sizes)
	for _, axis := range a.indexed {
		kept[axis] = a.shape[axis]
	}
	before := dims.Others(append(slices.Clone(a.indexed), 0)[0])
	after := dims.Others(x.Rank(), before, a.indexed)
	x = c.Transpose(c.Slice(x, make([]int, x.Rank()), kept, nil), slices.Concat(before, a.indexed, after)...)
	x = c.Reshape(x, slices.Concat(dims.Pick(sizes, before), []int{-1}, dims.Pick(sizes, after))...)
	rows := c.Reshape(a.rows(c, true), dims.WithoutOnes(slices.Concat(a.batch, dims.Pick(sizes, a.indexed)))...)
	have := slices.Concat(a.numbered(before), dims.Range(0, len(a.batch)), a.numbered(a.indexed), a.numbered(after))
	have = slices.DeleteFunc(have, func(place int) bool { return !slices.Contains(places, place) })
	taken := c.Reshape(c.Gather(x, rows, len(before), 0), dims.Pick(slices.Concat(a.batch, sizes), have)...)
	return c.Transpose(taken, dims.Places(have, places)...)
}

func indexSelect(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	return compose.Gather(&c.Builder, in[0], in[1], op.Int("dim"), op.Int("batch_dims"))
}

func scatter(c *lower.Context, op *ir.Op, in []*ir.Value) []*ir.Value {
	n, numbers := len(in)/2, hlo.IndexingOf(op)
	targets, updates := promoted(c, op, in, 0, n), promoted(c, op, in, n+1, n)
	shape := targets[0].Shape()
	if shape.Len() == 0 || updates[0].Shape().Len() == 0 {
		return targets
	}
	sizes, windowed := slices.Repeat([]int{1}, len(shape)), dims.Others(len(shape), numbers.Collapsed, numbers.OperandBatch)
	if len(windowed) != len(numbers.Window) || updates[0].Rank() < len(windowed) {
		fail.With("updates of shape %v with window axes %v do not suit shape %v", updates[0].Shape(), numbers.Window, shape)
	}
	for i, axis := range windowed {
		sizes[axis] = updates[0].Shape()[numbers.Window[i]]
	}
	a := newAddressing(c, numbers, in[n], shape, sizes, func(axis int) bool {
		return slices.Contains(numbers.Map, axis) || sizes[axis] != shape[axis]
	})
	whole := dims.Others(len(shape), a.indexed)
	order, run := slices.Concat(a.indexed, whole), tensor.Shape(dims.Pick(shape, whole)).Len()
	updateOrder := dims.Places(a.places(), slices.Concat(dims.Range(0, len(a.batch)), a.numbered(order)))
	updateOrder = slices.DeleteFunc(updateOrder, func(axis int) bool { return axis < 0 })
	for i := range n {
		targets[i] = c.Reshape(c.Transpose(targets[i], order...), -1, run)
		updates[i] = c.Reshape(c.Transpose(updates[i], updateOrder...), -1, run)
	}
	results := scatterRows(c, op.Region(0), targets, c.Reshape(a.rows(c, false), -1), updates, op.Bool("unique_indices"))
	for i, result := range results {
		results[i] = c.Transpose(c.Reshape(result, dims.Pick(shape, order)...), dims.Inverse(order)...)
	}
	return results
}

// scatterRows combines rows of updates into matrices. An index just past the last row drops its update.
func scatterRows(c *lower.Context, region *ir.Region, targets []*ir.Value, rows *ir.Value, updates []*ir.Value, unique bool) []*ir.Value {
	count := targets[0].Shape()[0]
	if known := rows.Const(); known == nil || slices.Contains(known.Ints(), count) {
		targets = each(targets, func(x *ir.Value) *ir.Value { return c.Pad(x, c.Like(x, 0), []int{0, 0}, []int{1, 0}, nil) })
	}
	round := func(rows *ir.Value, updates []*ir.Value) {
		old := each(targets, func(x *ir.Value) *ir.Value { return c.Gather(x, rows, 0, 0) })
		for i, fresh := range apply(c, region, append(old, updates...)...) {
			targets[i] = c.Scatter(targets[i], rows, fresh, "")
		}
	}
	switch kind := combiner(region); {
	case kind != "" || overwrites(region):
		targets[0] = c.Scatter(targets[0], rows, updates[0], kind)
	case unique:
		round(rows, updates)
	default:
		for _, entries := range disjointRounds(c.KnownInts(rows)) {
			take := func(x *ir.Value) *ir.Value { return c.Gather(x, c.Const(tensor.Of(entries)), 0, 0) }
			round(take(rows), each(updates, take))
		}
	}
	return each(targets, func(x *ir.Value) *ir.Value { return c.SliceAxis(x, 0, 0, count) })
}

// disjointRounds groups the entries of a list so that no group holds the same index twice.
func disjointRounds(indices []int) [][]int32 {
	var rounds [][]int32
	seen := map[int]int{}
	for entry, index := range indices {
		if seen[index] == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[seen[index]] = append(rounds[seen[index]], int32(entry))
		seen[index]++
	}
	return rounds
}
