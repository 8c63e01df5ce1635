package eval

import (
	"cmp"
	"errors"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

func argReduce(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	extent, inner := around(in[0].Shape(), op.Int("axis"))
	if extent == 0 {
		return errors.New("an empty axis has no greatest or least entry")
	}
	search{descending: op.Str("combine") != core.Min, extent: extent, inner: inner}.run(out, in[0])
	return nil
}

func argSort(op *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	last := out.Rank() - 1
	search{descending: op.Bool("descending"), extent: in[0].Shape()[last], count: out.Shape()[last]}.run(out, in[0])
	return nil
}

// search orders a tensor's elements. NaN is greatest, and equal elements keep their order.
// It finds the first count in each row of extent or, with no count, the first along the middle axis of [any, extent, inner].
type search struct {
	descending           bool
	extent, inner, count int
}

func (s search) run(out, x *tensor.Tensor) {
	switch d := x.DType(); d {
	case tensor.Int8:
		searchAs[int8](s, out, x)
	case tensor.Uint8:
		searchAs[uint8](s, out, x)
	case tensor.Int32:
		searchAs[int32](s, out, x)
	case tensor.Int64:
		searchAs[int64](s, out, x)
	case tensor.Uint64:
		searchAs[uint64](s, out, x)
	case tensor.Float32:
		searchAs[float32](s, out, x)
	case tensor.Float64:
		searchAs[float64](s, out, x)
	case tensor.String:
		searchAs[string](s, out, x)
	case tensor.Complex64, tensor.Complex128:
		s.run(out, Convert(x, tensor.Float64))
	default:
		s.run(out, Convert(x, wide(d)))
	}
}

func searchAs[T int8 | uint8 | ordered | string](s search, out, x *tensor.Tensor) {
	if r := (ranking[T]{tensor.Data[T](x), s.descending}); s.count == 0 {
		r.best(tensor.Data[int32](out), s.extent, s.inner)
	} else {
		r.first(tensor.Data[int32](out), s.extent, s.count)
	}
}

type ranking[T cmp.Ordered] struct {
	values     []T
	descending bool
}

// precedes reports whether x comes strictly before y.
func precedes[T cmp.Ordered](x, y T, descending bool) bool {
	if descending {
		x, y = y, x
	}
	return !(x >= y) && x == x //nolint:staticcheck,gocritic // y may be NaN, and x must not be
}

func (r ranking[T]) best(out []int32, extent, inner int) {
	for i := range out {
		values, best := r.values[i/inner*extent*inner+i%inner:], 0
		for k := 1; k < extent; k++ {
			if precedes(values[k*inner], values[best*inner], r.descending) {
				best = k
			}
		}
		out[i] = int32(best)
	}
}

// first keeps the best so far in a heap with the worst of them on top, so most elements cost one comparison.
func (r ranking[T]) first(out []int32, extent, count int) {
	for row := r.values; len(out) > 0; row, out = row[extent:], out[count:] {
		heap := out[:count]
		for i := range heap {
			heap[i] = int32(i)
		}
		for i := count/2 - 1; i >= 0; i-- {
			sink(heap, i, row, r.descending)
		}
		for i := count; ; i++ {
			if i += firstBefore(row[i:extent], row[heap[0]], r.descending); i == extent {
				break
			}
			heap[0] = int32(i)
			sink(heap, 0, row, r.descending)
		}
		for end := count - 1; end > 0; end-- {
			heap[0], heap[end] = heap[end], heap[0]
			sink(heap[:end], 0, row, r.descending)
		}
	}
}

// firstBefore returns the place of the first value that precedes bar, or else their number.
func firstBefore[T cmp.Ordered](values []T, bar T, descending bool) int {
	for i, value := range values {
		if precedes(value, bar, descending) {
			return i
		}
	}
	return len(values)
}

// sink moves an entry of a heap of indices down until none below it comes later in order.
func sink[T cmp.Ordered](heap []int32, at int, values []T, descending bool) {
	before := func(i, j int32) bool {
		if i < j {
			return !precedes(values[j], values[i], descending)
		}
		return precedes(values[i], values[j], descending)
	}
	for child := 2*at + 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && before(heap[child], heap[child+1]) {
			child++
		}
		if before(heap[child], heap[at]) {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
	}
}
