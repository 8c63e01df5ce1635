package eval

import (
	"math"
	"sync"
	"unsafe"

	"github.com/x448/float16"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// Arithmetic is written for a few wide types. The others are widened first, and their results rounded or wrapped once.
type (
	integer interface{ int32 | int64 | uint64 }
	float   interface{ float32 | float64 }
	ordered interface{ integer | float }
	number  interface {
		ordered | complex64 | complex128
	}
	stored interface {
		int8 | int16 | uint8 | uint16 | uint32 | ordered
	}
)

// wide returns the type in which arithmetic on d is done.
func wide(d tensor.DType) tensor.DType {
	switch {
	case d == tensor.Bool || d.IsInteger() && d.Bits() < 32:
		return tensor.Int32
	case d == tensor.Uint32:
		return tensor.Int64
	case d.IsFloat() && d != tensor.Float32:
		return tensor.Float64
	case d.IsComplex():
		return tensor.Complex128
	}
	return d
}

// Convert is a fast tensor.Tensor.Convert.
func Convert(x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if x.DType() == dtype {
		return x
	}
	out := tensor.New(dtype, x.Shape()...)
	convert(out, x)
	return out
}

// through has fill compute out's elements in another type.
func through(dtype tensor.DType, out *tensor.Tensor, fill func(out *tensor.Tensor) error) error {
	if dtype == out.DType() {
		return fill(out)
	}
	result := tensor.New(dtype, out.Shape()...)
	err := fill(result)
	convert(out, result)
	return err
}

func convertOp(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	convert(out, in[0])
	return nil
}

func convert(out, x *tensor.Tensor) {
	switch x.DType() {
	case out.DType():
		assign(out, x)
	case tensor.Int2, tensor.Int4, tensor.Int8:
		convertFrom(out, x, tensor.Data[int8](x))
	case tensor.Bool, tensor.Uint2, tensor.Uint4, tensor.Uint8:
		convertFrom(out, x, x.Bytes())
	case tensor.Int16:
		convertFrom(out, x, tensor.Data[int16](x))
	case tensor.Uint16:
		convertFrom(out, x, tensor.Data[uint16](x))
	case tensor.Int32:
		convertFrom(out, x, tensor.Data[int32](x))
	case tensor.Uint32:
		convertFrom(out, x, tensor.Data[uint32](x))
	case tensor.Int64:
		convertFrom(out, x, tensor.Data[int64](x))
	case tensor.Uint64:
		convertFrom(out, x, tensor.Data[uint64](x))
	case tensor.Float32:
		convertFrom(out, x, tensor.Data[float32](x))
	case tensor.Float64:
		convertFrom(out, x, tensor.Data[float64](x))
	case tensor.Float16, tensor.BFloat16:
		_ = through(tensor.Float32, out, func(out *tensor.Tensor) error {
			expandHalves(tensor.Data[float32](out), x)
			return nil
		})
	default:
		assign(out, x.Convert(out.DType()))
	}
}

func convertFrom[S stored](out, x *tensor.Tensor, from []S) {
	switch to := out.DType(); {
	case to == tensor.Float32:
		cast(tensor.Data[float32](out), from)
	case to == tensor.Float64:
		cast(tensor.Data[float64](out), from)
	case to == tensor.Bool:
		flags := tensor.Data[bool](out)
		for i, v := range from {
			flags[i] = v != 0
		}
	case to == tensor.Float16 && x.DType() == tensor.Float32:
		halves := tensor.Data[uint16](out)
		for i, v := range from {
			halves[i] = float16.Fromfloat32(float32(v)).Bits()
		}
	case !to.IsInteger() || x.DType().IsFloat():
		for i, v := range from {
			out.SetFloat(i, float64(v))
		}
	case to.Bits() == 8:
		cast(out.Bytes(), from)
	case to.Bits() == 16:
		cast(rawData[uint16](out), from)
	case to.Bits() == 32:
		cast(rawData[uint32](out), from)
	case to.Bits() == 64:
		cast(rawData[uint64](out), from)
	default:
		for i, v := range from {
			out.SetBits(i, uint64(v))
		}
	}
}

func cast[D, S stored](out []D, x []S) {
	out = out[:len(x)]
	for i, v := range x {
		out[i] = D(v)
	}
}

var halfTable = sync.OnceValue(func() *[1 << 16]float32 {
	table := new([1 << 16]float32)
	for bits := range table {
		table[bits] = float16.Frombits(uint16(bits)).Float32()
	}
	return table
})

func expandHalves(out []float32, x *tensor.Tensor) {
	halves := tensor.Data[uint16](x)
	if x.DType() == tensor.BFloat16 {
		for i, bits := range halves {
			out[i] = math.Float32frombits(uint32(bits) << 16)
		}
		return
	}
	table := halfTable()
	for i, bits := range halves {
		out[i] = table[bits]
	}
}

var rawTypes = [...]tensor.DType{0: tensor.String, 1: tensor.Uint8, 2: tensor.Uint16, 4: tensor.Uint32, 8: tensor.Uint64, 16: tensor.Complex128}

// rawType returns the one type of d's size, which is all that moving data needs to know.
func rawType(d tensor.DType) tensor.DType {
	if d == tensor.Complex64 { // it need not be aligned as uint64 is
		return d
	}
	return rawTypes[d.Size()]
}

// raw views t's memory as its rawType.
func raw(t *tensor.Tensor) *tensor.Tensor {
	dtype := rawType(t.DType())
	if dtype == t.DType() {
		return t
	}
	viewed, _ := tensor.FromBytes(dtype, t.Bytes(), t.Shape()...)
	return viewed
}

// rawData returns the elements of raw(t), without allocating.
func rawData[T tensor.Element](t *tensor.Tensor) []T {
	if t.DType() == tensor.String {
		return tensor.Data[T](t)
	}
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(t.Bytes()))), uintptr(len(t.Bytes()))/unsafe.Sizeof(element))
}

// assign copies x's elements to out, which has the same element size and length.
func assign(out, x *tensor.Tensor) {
	if copyInPieces(out.Bytes(), x.Bytes()); x.DType() == tensor.String {
		copy(tensor.Data[string](out), tensor.Data[string](x))
	}
}

// copyInPieces is copy for slices of one length. The garbage collector cannot interrupt one copy, but can a call.
func copyInPieces[T any](to, from []T) {
	const piece = 1 << 17
	if half := len(from) / 2; len(from) > piece {
		copyInPieces(to[:half], from[:half])
		copyInPieces(to[half:], from[half:])
	} else {
		copy(to, from)
	}
}

func bitcast(_ *ir.Op, in []*tensor.Tensor, out *tensor.Tensor) error {
	x := in[0]
	from, to := x.DType().Bits(), out.DType().Bits()
	if from%8 == 0 && to%8 == 0 {
		assign(out, x)
		return nil
	}
	if x.DType().IsComplex() || out.DType().IsComplex() {
		return undefined("a bitcast to parts of a byte", tensor.Complex64)
	}
	for i := range out.Len() {
		var bits uint64
		for bit := range to {
			source := i*to + bit
			bits |= x.Bits(source/from) >> (source % from) & 1 << bit
		}
		out.SetBits(i, bits)
	}
	return nil
}
