package tensor

import (
	"encoding/binary"
	"math"
)

// Bits returns the bit pattern of element i of a real or bool tensor. Indices count in row-major order.
func (t *Tensor) Bits(i int) uint64 {
	switch t.dtype.Size() {
	case 1:
		return uint64(t.data[i])
	case 2:
		return uint64(binary.LittleEndian.Uint16(t.data[2*i:]))
	case 4:
		return uint64(binary.LittleEndian.Uint32(t.data[4*i:]))
	}
	return binary.LittleEndian.Uint64(t.data[8*i:])
}

// SetBits stores the low bits of a pattern as element i of a real or bool tensor.
func (t *Tensor) SetBits(i int, bits uint64) {
	switch t.dtype.Size() {
	case 1:
		if spare := 8 - t.dtype.Bits(); t.dtype.IsSigned() {
			t.data[i] = byte(int8(bits) << spare >> spare)
		} else {
			t.data[i] = byte(bits) << spare >> spare
		}
	case 2:
		binary.LittleEndian.PutUint16(t.data[2*i:], uint16(bits))
	case 4:
		binary.LittleEndian.PutUint32(t.data[4*i:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(t.data[8*i:], bits)
	}
}

// Int returns element i as an integer, dropping any fraction.
func (t *Tensor) Int(i int) int64 {
	switch {
	case t.dtype.IsSigned():
		spare := 64 - t.dtype.Bits()
		return int64(t.Bits(i)) << spare >> spare
	case t.dtype.IsUnsigned() || t.dtype == Bool:
		return int64(t.Bits(i))
	}
	return int64(t.Float(i))
}

// SetInt stores an integer as element i, wrapping it to a narrower integer type.
func (t *Tensor) SetInt(i int, value int64) {
	if t.dtype.IsInteger() {
		t.SetBits(i, uint64(value))
	} else {
		t.SetFloat(i, float64(value))
	}
}

// Float returns element i, or its real part, as a float64.
func (t *Tensor) Float(i int) float64 {
	switch d := t.dtype; {
	case d == Float32:
		return float64(math.Float32frombits(uint32(t.Bits(i))))
	case d == Float64:
		return math.Float64frombits(t.Bits(i))
	case d.IsFloat():
		return dtypes[d].format.decode(t.Bits(i))
	case d.IsComplex():
		return real(t.Complex(i))
	case d.IsSigned():
		return float64(t.Int(i))
	}
	return float64(t.Bits(i))
}

// SetFloat stores a number as element i. A float type rounds it to nearest even;
// an integer type drops the fraction and saturates, with 0 for NaN.
func (t *Tensor) SetFloat(i int, value float64) {
	switch d := t.dtype; {
	case d == Float32:
		t.SetBits(i, uint64(math.Float32bits(float32(value))))
	case d == Float64:
		t.SetBits(i, math.Float64bits(value))
	case d.IsFloat():
		t.SetBits(i, dtypes[d].format.encode(value))
	case d.IsComplex():
		t.SetComplex(i, complex(value, 0))
	case d == Bool:
		reinterpret[bool](t.data)[i] = value != 0
	default:
		t.SetBits(i, saturate(value, d))
	}
}

func saturate(value float64, d DType) uint64 {
	least, greatest := d.Range()
	switch {
	case math.IsNaN(value):
		return 0
	case value <= float64(least):
		return uint64(least)
	case d == Uint64 && value >= 0x1p64:
		return math.MaxUint64
	case d == Uint64:
		return uint64(value)
	case value >= float64(greatest):
		return uint64(greatest)
	}
	return uint64(int64(value))
}

// Complex returns element i as a complex number.
func (t *Tensor) Complex(i int) complex128 {
	switch t.dtype {
	case Complex64:
		return complex128(reinterpret[complex64](t.data)[i])
	case Complex128:
		return reinterpret[complex128](t.data)[i]
	}
	return complex(t.Float(i), 0)
}

// SetComplex stores a number as element i. A real type keeps the real part.
func (t *Tensor) SetComplex(i int, value complex128) {
	switch t.dtype {
	case Complex64:
		reinterpret[complex64](t.data)[i] = complex64(value)
	case Complex128:
		reinterpret[complex128](t.data)[i] = value
	default:
		t.SetFloat(i, real(value))
	}
}

// Ints returns a copy of the elements as ints.
func (t *Tensor) Ints() []int {
	values := make([]int, t.Len())
	for i := range values {
		values[i] = int(t.Int(i))
	}
	return values
}

// Floats returns a copy of the elements as float64s.
func (t *Tensor) Floats() []float64 {
	values := make([]float64, t.Len())
	for i := range values {
		values[i] = t.Float(i)
	}
	return values
}

// FromInts returns a vector of the given type.
func FromInts(dtype DType, values ...int) *Tensor {
	t := New(dtype, len(values))
	for i, value := range values {
		t.SetInt(i, int64(value))
	}
	return t
}

// FromFloats returns a vector of the given type.
func FromFloats(dtype DType, values ...float64) *Tensor {
	t := New(dtype, len(values))
	for i, value := range values {
		t.SetFloat(i, value)
	}
	return t
}

// Convert returns a numeric tensor's values in another type, by the rules of SetInt and SetFloat.
// It returns t itself if that has the type already.
func (t *Tensor) Convert(dtype DType) *Tensor {
	if dtype == t.dtype {
		return t
	}
	result := New(dtype, t.shape...)
	for i := range t.Len() {
		switch {
		case t.dtype.IsInteger() && dtype.IsInteger():
			result.SetInt(i, t.Int(i))
		case t.dtype.IsComplex():
			result.SetComplex(i, t.Complex(i))
		default:
			result.SetFloat(i, t.Float(i))
		}
	}
	return result
}
