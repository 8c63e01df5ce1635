// Package tensor holds the dense, row-major arrays that go into and come out of a model.
package tensor

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"unsafe"
)

// Tensor is a dense row-major array.
type Tensor struct {
	dtype DType
	shape Shape
	data  []byte
	text  []string
}

// Element lists the Go types that a Tensor's memory can be viewed as.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float32 | float64 | complex64 | complex128 | string
}

// New returns a tensor of zeros.
func New(dtype DType, shape ...int) *Tensor {
	t := &Tensor{dtype: dtype, shape: slices.Clone(shape)}
	if dtype == String {
		t.text = make([]string, t.Len())
	} else {
		t.data = aligned(t.Len() * dtype.Size())
	}
	return t
}

// Of returns a tensor that shares memory with values: a vector, unless a shape is given.
// It panics if the shape does not hold exactly len(values) elements.
func Of[T Element](values []T, shape ...int) *Tensor {
	if len(shape) == 0 {
		shape = []int{len(values)}
	}
	t := &Tensor{dtype: DTypeOf[T](), shape: slices.Clone(shape)}
	if t.Len() != len(values) {
		panic(fmt.Sprintf("tensor: %d values do not fill shape %v", len(values), t.shape))
	}
	if t.dtype == String {
		t.text = reinterpret[string](values)
	} else {
		t.data = reinterpret[byte](values)
	}
	return t
}

// Scalar returns a tensor with no axes.
func Scalar[T Element](value T) *Tensor { return Of([]T{value}).Reshape() }

// FromBytes returns a tensor over little-endian data, which it shares unless that is misaligned and the CPU needs alignment.
func FromBytes(dtype DType, data []byte, shape ...int) (*Tensor, error) {
	t := &Tensor{dtype: dtype, shape: slices.Clone(shape), data: data}
	size := dtype.Size()
	if size == 0 || len(data)%size != 0 || len(data)/size != t.Len() {
		return nil, fmt.Errorf("%d bytes do not make a %v tensor of shape %v", len(data), dtype, t.shape)
	}
	const anyAlignment = runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64"
	if !anyAlignment && uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(min(size, 8)) != 0 {
		return t.Clone(), nil
	}
	return t, nil
}

// DTypeOf returns the element type that matches T.
func DTypeOf[T Element]() DType {
	var zero T
	switch any(zero).(type) {
	case bool:
		return Bool
	case int8:
		return Int8
	case int16:
		return Int16
	case int32:
		return Int32
	case int64:
		return Int64
	case uint8:
		return Uint8
	case uint16:
		return Uint16
	case uint32:
		return Uint32
	case uint64:
		return Uint64
	case float32:
		return Float32
	case float64:
		return Float64
	case complex64:
		return Complex64
	case complex128:
		return Complex128
	}
	return String
}

// Data returns t's elements without copying them. It panics if T is not the Go type that stores them:
// int8 or uint8 for narrower integers, and the bit pattern as uint8 or uint16 for floats narrower than float32.
func Data[T Element](t *Tensor) []T {
	if DTypeOf[T]() != t.dtype.storage() {
		panic(fmt.Sprintf("tensor: the elements are %v, not %v", t.dtype, DTypeOf[T]()))
	}
	if t.dtype == String {
		return reinterpret[T](t.text)
	}
	return reinterpret[T](t.data)
}

func (d DType) storage() DType {
	switch {
	case d == Int2 || d == Int4:
		return Int8
	case d == Float16 || d == BFloat16:
		return Uint16
	case d == Uint2 || d == Uint4 || d.IsFloat() && d.Size() == 1:
		return Uint8
	}
	return d
}

// DType returns the element type.
func (t *Tensor) DType() DType { return t.dtype }

// Shape returns the extents. The caller must not change them.
func (t *Tensor) Shape() Shape { return t.shape }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.shape) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.shape.Len() }

// Bytes returns the elements' memory without copying it; nil for strings.
func (t *Tensor) Bytes() []byte { return t.data }

// Reshape returns a tensor that shares t's memory. It panics if the number of elements differs.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	if Shape(shape).Len() != t.Len() {
		panic(fmt.Sprintf("tensor: cannot reshape %v to %v", t.shape, Shape(shape)))
	}
	return &Tensor{t.dtype, slices.Clone(shape), t.data, t.text}
}

// Slice returns the entries from start up to end along the first axis, sharing t's memory.
func (t *Tensor) Slice(start, end int) *Tensor {
	part := &Tensor{dtype: t.dtype, shape: slices.Clone(t.shape)}
	part.shape[0] = end - start
	row := t.shape[1:].Len()
	if t.dtype == String {
		part.text = t.text[start*row : end*row]
	} else {
		part.data = t.data[start*row*t.dtype.Size() : end*row*t.dtype.Size()]
	}
	return part
}

// Clone returns a copy with memory of its own.
func (t *Tensor) Clone() *Tensor {
	c := New(t.dtype, t.shape...)
	copy(c.data, t.data)
	copy(c.text, t.text)
	return c
}

// Equal reports whether both tensors have the same type, shape and bits.
func (t *Tensor) Equal(other *Tensor) bool {
	return t.dtype == other.dtype && t.shape.Equal(other.shape) &&
		bytes.Equal(t.data, other.data) && slices.Equal(t.text, other.text)
}

// String returns the type and shape, as "float32[1 10]".
func (t *Tensor) String() string { return t.dtype.String() + t.shape.String() }

func aligned(size int) []byte { return reinterpret[byte](make([]uint64, (size+7)/8))[:size:size] }

func reinterpret[To, From Element](values []From) []To {
	var to To
	var from From
	count := uintptr(len(values)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(values))), count)
}
