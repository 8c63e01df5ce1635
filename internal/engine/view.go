package engine

import (
	"slices"

	"github.com/quern-ml/quern/tensor"
)

// The address spaces of a running program. Its inputs and then its outputs follow, one space each.
const (
	arenaSpace = iota
	weightSpace
	firstTensorSpace
)

// buffer is a run of memory.
type buffer struct {
	space, offset, size int
	// data holds a constant's bytes. It gets a place among the weights once a kernel reads it.
	data []byte
	// compute, if set, must be called before data is read.
	compute func()
	placed  bool
	// lender is set for packed weights that are in another program's memory.
	lender *stock
	// private says that only one task uses the buffer.
	private bool
	// first and last are the times between which a buffer in the arena is in use.
	first, last int
}

func (b *buffer) ready() {
	if b.compute != nil {
		b.compute()
	}
}

// view is an array laid out in a buffer.
type view struct {
	buffer  *buffer
	offset  int
	dtype   tensor.DType
	shape   tensor.Shape
	strides []int // in bytes
	// offsets, if set, replaces the stride of the axis indexed.
	offsets []int
	indexed int
}

func denseView(b *buffer, dtype tensor.DType, shape tensor.Shape) *view {
	v := &view{buffer: b, dtype: dtype, shape: shape, strides: shape.Strides()}
	for axis := range v.strides {
		v.strides[axis] *= dtype.Size()
	}
	return v
}

func constantView(t *tensor.Tensor) *view {
	return denseView(&buffer{space: weightSpace, size: len(t.Bytes()), data: t.Bytes()}, t.DType(), t.Shape())
}

// walked returns the view of the given shape that walks v.
func (v *view) walked(s strided, shape tensor.Shape) *view {
	w := &view{buffer: v.buffer, offset: v.offset, dtype: v.dtype, shape: shape, strides: make([]int, len(shape))}
	for axis, index := range s.corner {
		w.offset += index * v.strides[axis]
	}
	for axis, walk := range s.axes {
		if walk.step != 0 {
			w.strides[axis] = walk.step * v.strides[walk.axis]
		}
	}
	return w
}

func (v *view) broadcast(shape tensor.Shape) *view {
	w := v.walked(strided{axes: stretch(v.shape, len(shape))}, shape)
	w.offsets, w.indexed = v.offsets, v.indexed+len(shape)-len(v.shape)
	return w
}

// reshaped returns v's elements in another shape, or nil if strides cannot express that.
func (v *view) reshaped(shape tensor.Shape) *view {
	if v.shape.Equal(shape) {
		return v
	}
	if v.offsets != nil {
		return nil
	}
	w := &view{buffer: v.buffer, offset: v.offset, dtype: v.dtype, shape: shape, strides: make([]int, len(shape))}
	// From the inside out: left is the number of elements of the current evenly spaced run that no new axis covers yet.
	from, left, stride := len(v.shape), 1, v.dtype.Size()
	for axis := len(shape) - 1; axis >= 0; axis-- {
		for left%shape[axis] != 0 {
			if from--; v.shape[from] == 1 {
				continue
			}
			if left == 1 {
				stride = v.strides[from]
			} else if v.strides[from] != left*stride {
				return nil
			}
			left *= v.shape[from]
		}
		w.strides[axis] = stride
		left, stride = left/shape[axis], stride*shape[axis]
	}
	return w
}

func (v *view) dense() bool {
	flat := v.reshaped(tensor.Shape{v.shape.Len()})
	return flat != nil && flat.offsets == nil && flat.adjacent(0)
}

// adjacent reports whether the elements along an axis touch.
func (v *view) adjacent(axis int) bool {
	return v.shape[axis] == 1 || v.strides[axis] == v.dtype.Size() && (v.offsets == nil || v.indexed != axis)
}

// distinct returns v with an extent of 1 along the axes that it repeats itself along.
func (v *view) distinct() *view {
	w := *v
	w.shape = slices.Clone(v.shape)
	for axis, stride := range v.strides {
		if stride == 0 && (v.offsets == nil || v.indexed != axis) {
			w.shape[axis] = 1
		}
	}
	return &w
}

// tensor returns the elements of a view of a constant, which it shares if they are dense.
func (v *view) tensor() *tensor.Tensor {
	v.buffer.ready()
	if v.dense() {
		t, _ := tensor.FromBytes(v.dtype, v.buffer.data[v.offset:][:v.shape.Len()*v.dtype.Size()], v.shape...)
		return t
	}
	t := tensor.New(v.dtype, v.shape...)
	v.gather(t.Bytes())
	return t
}

// gather copies a view of a constant into dense memory.
func (v *view) gather(to []byte) {
	shape, run := v.shape, v.dtype.Size()
	for len(shape) > 0 && (last(shape) == 1 || v.strides[len(shape)-1] == run) {
		shape, run = shape[:len(shape)-1], run*last(shape)
	}
	if len(shape) == 0 {
		copy(to[:run], v.buffer.data[v.offset:])
		return
	}
	inner := len(shape) - 1
	for index := range indices(shape[:inner]) {
		at := v.offset + dot(index, v.strides)
		for range shape[inner] {
			copy(to[:run], v.buffer.data[at:])
			to, at = to[run:], at+v.strides[inner]
		}
	}
}
