package compose

import (
	"math/bits"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Slice takes a block at begin. A size of −1 reaches the end of its axis.
func Slice(b *core.Builder, x *ir.Value, begin, sizes []int) *ir.Value {
	if len(begin) != x.Rank() || len(sizes) != x.Rank() {
		fail.With("a slice of %v from %v does not suit shape %v", sizes, begin, x.Shape())
	}
	sizes = slices.Clone(sizes)
	for axis, size := range sizes {
		if size == -1 {
			sizes[axis] = x.Shape()[axis] - begin[axis]
		}
	}
	return b.Slice(x, begin, sizes, nil)
}

// Subscript is a Python subscript as TensorFlow encodes it. Bit i of a mask is about entry i of the lists.
type Subscript struct {
	Begin, End, Strides                                       []int
	BeginMask, EndMask, EllipsisMask, NewAxisMask, ShrinkMask int
	// Offset says that End counts from Begin.
	Offset bool
}

// SubscriptOf reads the masks from the attributes that tf.StridedSlice and tfl.strided_slice share.
func SubscriptOf(op *ir.Op, begin, end, strides []int) Subscript {
	return Subscript{
		begin, end, strides, op.Int("begin_mask"), op.Int("end_mask"), op.Int("ellipsis_mask"),
		op.Int("new_axis_mask"), op.Int("shrink_axis_mask"), op.Bool("offset"),
	}
}

// StridedSlice applies a subscript.
func StridedSlice(b *core.Builder, x *ir.Value, s Subscript) *ir.Value {
	starts, sizes, steps, shape := s.Resolve(x.Shape())
	return b.Reshape(b.Slice(x, starts, sizes, steps), shape...)
}

// Resolve returns the operands of core's Slice for an array of the given extents, and the shape of the result.
func (s Subscript) Resolve(extents tensor.Shape) (starts, sizes, steps, shape []int) {
	n := len(s.Begin)
	if len(s.End) != n || len(s.Strides) != n || n > 31 {
		fail.With("begin %v, end %v and strides %v do not make a subscript", s.Begin, s.End, s.Strides)
	}
	count := func(mask int) int { return bits.OnesCount(uint(mask & (1<<n - 1))) }
	spare := len(extents) - n + count(s.EllipsisMask|s.NewAxisMask)
	if spare < 0 || count(s.EllipsisMask) > 1 {
		fail.With("the subscript has too many entries or ellipses for shape %v", extents)
	}
	starts, sizes, steps = make([]int, len(extents)), slices.Clone(extents), slices.Repeat([]int{1}, len(extents))
	axis := 0
	for i := range n {
		switch bit := 1 << i; {
		case s.EllipsisMask&bit != 0:
			shape, axis = append(shape, extents[axis:axis+spare]...), axis+spare
		case s.NewAxisMask&bit != 0:
			shape = append(shape, 1)
		case s.ShrinkMask&bit != 0:
			starts[axis], sizes[axis] = s.index(i, extents[axis]), 1
			axis++
		default:
			starts[axis], sizes[axis] = s.span(i, extents[axis])
			steps[axis], shape = s.Strides[i], append(shape, sizes[axis])
			axis++
		}
	}
	return starts, sizes, steps, append(shape, extents[axis:]...)
}

func (s Subscript) index(i, extent int) int {
	index := s.Begin[i]
	if s.BeginMask&(1<<i) != 0 {
		index = 0
	}
	if index < -extent || index >= extent {
		fail.With("index %d is out of range for an axis of %d", index, extent)
	}
	return (index + extent) % extent
}

func (s Subscript) span(i, extent int) (start, size int) {
	step := s.Strides[i]
	start, end := 0, extent
	if step == 0 {
		fail.With("a stride is 0")
	} else if step < 0 {
		start, end = extent-1, -1
	}
	least, greatest := min(start, end), max(start, end)
	place := func(n int) int {
		if n < 0 {
			n += extent
		}
		return min(max(n, least), greatest)
	}
	if s.BeginMask&(1<<i) == 0 {
		start = place(s.Begin[i])
	}
	if s.EndMask&(1<<i) == 0 {
		if end = place(s.End[i]); s.Offset {
			end = place(start + s.End[i])
		}
	}
	switch {
	case step > 0 && end > start:
		size = (end-start-1)/step + 1
	case step < 0 && end < start:
		size = (end-start+1)/step + 1
	}
	return start, size
}

// Gather is core's Gather with a count of batch axes that may be negative, to count from the indices' rank.
func Gather(b *core.Builder, x, indices *ir.Value, axis, batch int) *ir.Value {
	if batch < 0 {
		batch += indices.Rank()
	}
	return b.Gather(x, indices, axis, batch)
}

// GatherND reads x at coordinates, which lie along the last axis of indices and name x's first axes.
func GatherND(b *core.Builder, x, indices *ir.Value) *ir.Value {
	rows, at := flatten(b, x, indices)
	return b.Gather(rows, at, 0, 0)
}

// ScatterND combines updates into x at the coordinates that GatherND would read. combine is "" to overwrite.
func ScatterND(b *core.Builder, x, indices, updates *ir.Value, combine core.Kind) *ir.Value {
	rows, at := flatten(b, x, indices)
	row, n := rows.Shape()[1:], at.Shape().Len()
	updates = b.Reshape(b.Broadcast(updates, slices.Concat(at.Shape(), row)...), slices.Concat([]int{n}, row)...)
	return b.Reshape(b.Scatter(rows, b.Reshape(at, n), updates, combine), x.Shape()...)
}

// flatten merges the axes that the coordinates name. A coordinate out of range gives the index −1, which is an error to use.
func flatten(b *core.Builder, x, indices *ir.Value) (rows, at *ir.Value) {
	depth, shape := indices.Shape()[core.Axis(indices, -1)], x.Shape()
	if depth > len(shape) || !indices.DType().IsInteger() {
		fail.With("indices %v%v do not suit shape %v", indices.DType(), indices.Shape(), shape)
	}
	if depth == 1 {
		return x, Squeeze(b, indices, -1)
	}
	last := []int{-1}
	at = b.Convert(indices, tensor.Int64)
	inside := b.Binary(core.And, b.Binary(core.GreaterEqual, at, b.Like(at, 0)), b.Binary(core.Less, at, Ints(b, tensor.Int64, shape[:depth]...)))
	at = Reduce(b, core.Add, b.Mul(at, Ints(b, tensor.Int64, shape[:depth].Strides()...)), last, false)
	at = b.Select(Reduce(b, core.And, inside, last, false), at, b.Like(at, -1))
	return b.Reshape(x, slices.Concat([]int{shape[:depth].Len()}, shape[depth:])...), at
}

// SparseToDense returns an array of fill with values at the indices: one index, a vector of them, or rows of coordinates.
func SparseToDense(b *core.Builder, indices, values, fill *ir.Value, shape []int) *ir.Value {
	if indices.Rank() < 2 {
		indices = b.Reshape(indices, indices.Shape().Len(), 1)
	}
	return ScatterND(b, b.Broadcast(b.Reshape(fill), shape...), indices, values, "")
}

// OneHot inserts an axis of depth entries, which are on at the index and off elsewhere.
func OneHot(b *core.Builder, indices, on, off *ir.Value, depth, axis int) *ir.Value {
	if indices = ExpandDims(b, indices, axis); indices.DType() != tensor.Int32 {
		indices = b.Convert(indices, tensor.Int64)
	}
	places := Along(b, b.Iota(indices.DType(), depth), core.Axis(indices, axis), indices.Rank())
	return b.Select(b.Binary(core.Equal, indices, places), b.Reshape(on), b.Reshape(off))
}

// SelectRows is core's Select, except that a condition that is a vector picks along the first axis.
func SelectRows(b *core.Builder, condition, x, y *ir.Value) *ir.Value {
	if condition.Rank() == 1 && x.Rank() > 1 {
		condition = Along(b, condition, 0, x.Rank())
	}
	return b.Select(condition, x, y)
}

// ReverseSequence reverses, for each entry along the batch axis, as many of the first entries along axis as lengths says.
func ReverseSequence(b *core.Builder, x, lengths *ir.Value, axis, batch int) *ir.Value {
	axis, batch = core.Axis(x, axis), core.Axis(x, batch)
	if axis == batch || !lengths.Shape().Equal(x.Shape()[batch:batch+1]) {
		fail.With("lengths of shape %v do not suit axes %d and %d of shape %v", lengths.Shape(), batch, axis, x.Shape())
	}
	places := b.Iota(tensor.Int64, x.Shape()[axis])
	mirrored := b.Sub(b.Sub(ExpandDims(b, b.Convert(lengths, tensor.Int64), 1), b.Like(places, 1)), places)
	from := b.Select(b.Binary(core.Less, mirrored, b.Like(places, 0)), places, mirrored)
	if axis < batch {
		axis++
	}
	return MoveAxis(b, b.Gather(MoveAxis(b, x, batch, 0), from, axis, 1), 0, batch)
}

// MatrixDiag returns square matrices with x's last axis on their diagonals and fill elsewhere.
func MatrixDiag(b *core.Builder, x, fill *ir.Value) *ir.Value {
	n := x.Shape()[core.Axis(x, -1)]
	return b.Select(OnDiagonal(b, n, n), ExpandDims(b, x, -1), fill)
}

// MatrixSetDiag replaces the main diagonals of matrices.
func MatrixSetDiag(b *core.Builder, x, diagonal *ir.Value) *ir.Value {
	axis := core.Axis(x, -2)
	rows, columns := x.Shape()[axis], x.Shape()[axis+1]
	if !diagonal.Shape().Equal(slices.Concat(x.Shape()[:axis], []int{min(rows, columns)})) {
		fail.With("a diagonal of shape %v does not suit shape %v", diagonal.Shape(), x.Shape())
	}
	across := -1
	if rows > columns {
		across = -2
	}
	return b.Select(OnDiagonal(b, rows, columns), ExpandDims(b, diagonal, across), x)
}

// RowNumbers returns a column that counts from 0.
func RowNumbers(b *core.Builder, rows int) *ir.Value {
	return Along(b, b.Iota(tensor.Int32, rows), 0, 2)
}

// OnDiagonal returns the matrix that is true where the row is the column.
func OnDiagonal(b *core.Builder, rows, columns int) *ir.Value {
	return b.Binary(core.Equal, RowNumbers(b, rows), b.Iota(tensor.Int32, columns))
}
