package tflite

import (
	"slices"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/tensor"
)

// level is one step of a sparse tensor's traversal: an axis, or an axis within a block.
type level struct {
	extent, stride    int
	compressed        bool
	segments, indices []int
}

// densify expands a sparse tensor. The elements that are not stored are zero.
func (r *reader) densify(sparsity table, dtype tensor.DType, data []byte, shape tensor.Shape) *tensor.Tensor {
	if dtype == tensor.String {
		fail.With("is a sparse tensor of strings")
	}
	r.reserve(shape.Len(), dtype)
	levels := levelsOf(sparsity, shape)
	count := len(data) / dtype.Size()
	if dtype == tensor.Int4 {
		count *= 2
	}
	stored, size := r.elements(dtype, data, tensor.Shape{count}).Bytes(), dtype.Size()
	dense := tensor.New(dtype, shape...)
	var visit func(levels []level, node, at int)
	visit = func(levels []level, node, at int) {
		if r.spend(1); len(levels) == 0 {
			if len(stored) == 0 {
				fail.With("has fewer values than its sparse indices")
			}
			stored = stored[copy(dense.Bytes()[at*size:][:size], stored):]
			return
		}
		l := &levels[0]
		if !l.compressed {
			for i := range l.extent {
				visit(levels[1:], node*l.extent+i, at+i*l.stride)
			}
			return
		}
		for i, end := pick("segment", l.segments, node), pick("segment", l.segments, node+1); i < end; i++ {
			index := pick("sparse index", l.indices, i)
			if index < 0 || index >= l.extent {
				fail.With("sparse index %d is outside an axis of extent %d", index, l.extent)
			}
			visit(levels[1:], i, at+index*l.stride)
		}
	}
	visit(levels, 0, 0)
	return dense
}

func levelsOf(sparsity table, shape tensor.Shape) []level {
	order, blocked, entries := sparsity.ints(sparseOrder), sparsity.ints(sparseBlockMap), sparsity.tables(sparseLevels)
	if len(blocked) > len(shape) || len(order) != len(shape)+len(blocked) || len(entries) != len(order) {
		fail.With("its sparse layout does not fit shape %v", shape)
	}
	extents, strides := slices.Clone(shape), shape.Strides()
	for i, axis := range blocked {
		size := pick("level", entries, slices.Index(order, len(shape)+i)).int(levelDenseSize)
		if extent := pick("axis", extents, axis); size <= 0 || extent%size != 0 {
			fail.With("sparse blocks of %d do not divide an axis of extent %d", size, extent)
		}
		extents, strides = append(extents, size), append(strides, strides[axis])
		extents[axis] /= size
		strides[axis] *= size
	}
	levels := make([]level, len(order))
	for i, axis := range order {
		if slices.Index(order, axis) != i {
			fail.With("its sparse layout visits axis %d twice", axis)
		}
		levels[i] = level{
			extent: pick("axis", extents, axis), stride: strides[axis], compressed: entries[i].bool(levelFormat),
			segments: indexVector(entries[i], levelSegments), indices: indexVector(entries[i], levelIndices),
		}
	}
	return levels
}

// indexVector reads the union of int32, uint16 and uint8 vectors.
func indexVector(entry table, slot int) []int {
	size := pick("index type", []int{0, 4, 2, 1}, entry.byte(slot))
	if size == 0 {
		return nil
	}
	return decode(entry.table(slot+1), 0, size, func(data []byte, _ uint64) int { return int(signed(data) & (1<<(8*size) - 1)) })
}
